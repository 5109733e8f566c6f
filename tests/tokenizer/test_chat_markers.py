import asyncio

import pytest

from ggufscope.native.opening import open_on
from ggufscope.sources.native import NativeHost
from ggufscope.tokenizer.chat.conversation import Conversation
from ggufscope.tokenizer.chat.markers import Marker, remarks_on, split_markers, written_markers
from ggufscope.tokenizer.loading import tokenizer_of
from tests.support.gguf_bytes import write
from tests.support.tiny_models import NORMAL, TURN_START, items, tiny_llama


def split_in(path, written, said="Hello", special_tokens=None):
    """The markers that split, for a template that writes `written` and then the one message."""

    async def find():
        host = NativeHost()
        tokenizer = await tokenizer_of(await open_on(host, str(path)))
        await host.close()
        conversation, text = Conversation([{"role": "user", "content": said}]), written + said
        markers = written_markers(text, written + "{{ messages[0].content }}", conversation, special_tokens or {})
        return await split_markers(tokenizer, markers, await tokenizer.encode(text))

    return asyncio.run(find())


@pytest.mark.parametrize(
    "marker", ["<|eot_id|>", "<start_of_turn>", "[/INST]", "[TOOL_CALLS]", "<\uff5cUser\uff5c>", "<|turn>", "<bos>"]
)
def test_a_marker_that_the_vocabulary_lacks_is_a_warning(tiny, marker):
    split = split_in(tiny, f"<s><|im_start|>user{marker}<|im_end|>")
    assert [found.text for found in split] == [marker]
    [remark] = remarks_on(split)
    assert remark.severity == "warning"
    assert marker in remark.text


@pytest.mark.parametrize("marker", ["<|im_start|>", "<think>"])
def test_a_marker_whose_token_is_typed_as_normal_is_a_warning(tmp_path, marker):
    metadata, tensors = tiny_llama()
    items(metadata, "tokenizer.ggml.tokens")[TURN_START] = marker
    items(metadata, "tokenizer.ggml.token_type")[TURN_START] = NORMAL
    write(tmp_path / "m.gguf", metadata, tensors)
    split = split_in(tmp_path / "m.gguf", f"{marker}user<|im_end|>")
    assert list(split) == [Marker(marker, special=True)]


def test_a_named_special_token_is_a_marker_whatever_its_shape(tiny):
    [marker] = split_in(tiny, "user ~END~ ", special_tokens={"eos_token": "~END~", "pad_token": ""})
    assert (marker.text, marker.special) == ("~END~", True)


def test_what_the_conversation_says_is_no_marker_unless_the_template_writes_it_too(tiny):
    split = split_in(tiny, "[INST] a[0] < b > [NOTE] <function-name>", said="What are <|eot_id|>, <b> and [INST]?")
    assert [marker.text for marker in split] == ["[INST]"]


def test_plain_tags_get_only_a_note(tiny):
    [remark] = remarks_on(split_in(tiny, "<tools></tools><<SYS>>"))
    assert remark.severity == "info"
    assert "<tools>, </tools>, <<SYS>>" in remark.text
