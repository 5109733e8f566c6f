"""Seeded texts that are hard on tokenizers."""

import random
import string
from collections.abc import Sequence

# ruff: noqa: RUF001  (look-alike characters are the point)

_WORDS = [
    "the quiet river bends north of an old mill and nobody was there to weigh tokenization unbelievably",
    "NASA iPhone camelCase PascalCase HTTPServer snake_case SCREAMING_SNAKE McDonald x86 B2B mIxEd ǅungla",
    "café naïve Straße GRÖẞE mañana cœur Ångström İstanbul ışık łódź příliš Việt đường ſoft",
    "река течёт Привет МОСКВА їжак καλημέρα ΟΔΟΣ λόγος Ἀθῆναι գետ მდინარე",
    "山上有一座小桥 模型 量化， 你好。 臺灣 〇々 𠮷野",
    "川の水は ひらがな カタカナー ｶﾞｷﾞ 강물이 안녕하세요 한글abc 中文Text",
    "النهر مَرْحَبًا کتاب\u200cها שלום נָהָר नदी क्षत्रिय हिन्दी বাংলা தமிழ் แม่น้ำ สวัสดี ສະບາຍດີ ወንዝ བོད་",
    "ﬁne ﬂow Ｆｕｌｌ ｗｉｄｔｈ ™ ㎏ ㈱ Ⓐ ª 𝐛𝐨𝐥𝐝 µm Ω",
]
_MARKED = [
    "e\u0301",
    "A\u030a",
    "o\u0323\u0302",
    "n\u0303o",
    "\u0301",
    "z\u0336\u0351\u0316",
    "か\u3099",
    "\u1112\u1161\u11ab",
]
_EMOJI = [
    *"🙂🚀🦙✨☃🧪",
    "❤\ufe0f",
    "👍🏽",
    "👩\u200d🔬",
    "👨\u200d👩\u200d👧\u200d👦",
    "🧑🏿\u200d🚀",
    "🏳\ufe0f\u200d🌈",
    "🇳🇴",
    "🇯🇵🇧🇷",
    "7\ufe0f\u20e3",
]
_SPACES = [*" \t\n\r\v\f\x85\xa0\u1680\u2003\u2009\u2028\u2029\u202f\u3000", "\r\n", "\n\n", " \n", "\r\n\r\n", "\t\t"]
_INVISIBLE = "\x01\x07\x08\x1b\x1c\x1f\x7f\x9f\xad\u200b\u200d\u200e\u2060\ufeff\ufffd\ue000"
_DIGITS = [string.digits, string.digits, "٠١٢٣٤٥٦٧٨٩", "०१२३४५६७८९", "０１２３４５６７８９", "²³½¼Ⅳⅻ①⑩"]
_ENDINGS = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "’s", "n't", "'x"]
_PUNCTUATION = string.punctuation + "…—–«»“”¿¡。、！？（）।،€£±×→§°▁"
_CODE = [
    "def area(r):\n    return 3.14159 * r ** 2\n",
    "for (int i = 0; i < n; ++i) {\r\n\tsum += a[i];\r\n}",
    '{"name": "llama", "sizes": [1, 20, 300], "ok": true}',
    '<a href="https://example.org/a/b?q=1&r=%20">link</a>',
    "SELECT * FROM t WHERE x <> 'y'; -- why\n",
    "C:\\Users\\me\\model.gguf",
    "1,234,567.89 -0.5e-10 0xDEADBEEF 2031-04-05T06:07:08Z",
    "/* note */\n//\n#!/bin/sh\n",
    "wait . what ? it 's not , do not !",
]


def random_texts(seed: int, count: int, special_tokens: Sequence[str] = ()) -> list[str]:
    """Each is valid Unicode, without NUL, of up to a few hundred characters."""
    rng = random.Random(seed)
    return ["".join(_fragments(rng, special_tokens)) for _ in range(count)]


def _fragments(rng: random.Random, special_tokens: Sequence[str]) -> list[str]:
    def word() -> str:
        chosen = rng.choice(rng.choice([_WORDS[0], rng.choice(_WORDS)]).split(" "))
        return rng.choice([chosen, chosen, chosen, chosen.upper(), chosen.title()])

    def some(alphabet: Sequence[str], most: int) -> str:
        return "".join(rng.choices(alphabet, k=rng.randint(1, most)))

    def special() -> str:
        token = rng.choice(special_tokens)
        return rng.choice([token, token, token, token[:-1], token[1:], token + rng.choice(special_tokens)])

    makers = [
        *[word] * 6,
        lambda: word() + rng.choice([str.lower, str.upper])(rng.choice(_ENDINGS)),
        lambda: some(_MARKED, 2),
        lambda: some(_EMOJI, 3),
        lambda: some(_SPACES, 3),
        lambda: " " * rng.choice([1, 2, 3, 4, 9, 33]),
        lambda: some(_INVISIBLE, 2),
        lambda: some(rng.choice(_DIGITS), 8),
        lambda: some(_PUNCTUATION, 4),
        lambda: rng.choice(string.punctuation + "ae0\n") * rng.randint(2, 20),
        lambda: rng.choice(_CODE),
        *[special] * (2 if special_tokens else 0),
    ]
    return [rng.choice(["", " "]) + rng.choice(makers)() for _ in range(rng.choice([1, 2, 4, 8, 16, 24]))]
