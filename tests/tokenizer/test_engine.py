"""A gap is reported just where llama-server refuses a template or writes another text than Jinja."""

import asyncio
import re

import jinja2.defaults
import pytest

from ggufscope.tokenizer.chat import built_in, engine
from ggufscope.tokenizer.chat.conversation import Conversation
from ggufscope.tokenizer.chat.rendering import render
from tests.support import ggml
from tests.support.chat_templates import SHORT, in_this_process
from tests.support.gguf_bytes import STR, write
from tests.support.llama_server import llama_server
from tests.support.tiny_models import TEMPLATE, tiny_llama

VALUES = {"s": "ab. cd. ab", "n": 7, "ns": [3, 1, 2, 1], "d": {"b": 1, "a": 2}, "ds": [{"k": {"j": 1}, "v": 2}]}
# Expressions: one for each of Jinja's filters and tests, and then some.
FILTERS = """n|abs; s|attr('upper') is defined; ns|batch(2)|list|length; s|capitalize; s|center(20); ns|count;
    u|d(1); u|default(1); d|dictsort|length; '<'|e; '<'|escape; n|filesizeformat; ns|first; n|float; '<'|forceescape;
    '%s!'|format(s); ds|groupby('v')|length; 'a\\nb'|indent(2); '3'|int; d|items|list|length; ns|join('-'); ns|last;
    s|length; ns|list|length; 'A'|lower; ns|map('string')|join; ns|max; ns|min; n|pprint; [1]|random;
    ns|reject('odd')|join; ds|rejectattr('v')|list|length; s|replace('a','b'); ns|reverse|join; 1.26|round(1);
    s|safe; ns|select('odd')|join; ds|selectattr('v','eq',2)|list|length; ns|slice(2)|list|length; ns|sort|join;
    n|string; '<b>a'|striptags; ns|sum; s|title; d|tojson(indent=1); ' a '|trim; s|truncate(4); ns|unique|join;
    s|upper; s|urlencode; s|urlize; s|wordcount; s|wordwrap(3); d|xmlattr"""
TESTS = """n is boolean; n is callable; n is defined; n is divisibleby(7); n is eq(7); n is equalto(7); s is escaped;
    n is even; n is false; 'trim' is filter; n is float; n is ge(7); n is greaterthan(1); n is gt(1); n is in(ns);
    n is integer; s is iterable; n is le(7); n is lessthan(9); 'a' is lower; n is lt(9); d is mapping; n is ne(1);
    n is none; n is number; n is odd; n is sameas(7); ns is sequence; s is string; 'odd' is test; n is true;
    u is undefined; 'A' is upper"""
OTHERS = """s.capitalize(); s.endswith('b'); '{}!'.format(s); d.get('c',1); d.items()|length; d.keys()|join;
    s.lower(); s.lstrip('a'); s.replace('a','b'); s.rsplit('.',1)|join('+'); s.rstrip('b'); s.split('.',1)|join('+');
    s.startswith('a'); s.strip('ab'); s.title(); s.upper(); d.values()|join; s.count('a'); s.find('c'); s.index('c');
    s.isdigit(); '-'.join(['a']); s.partition('.')[0]; s.removeprefix('a'); s.splitlines()|length; s.zfill(20);
    d.copy()|length; dict.fromkeys('a')|length; s.replace('a','b',1); s.replace('a','b',-1); s|replace('a','b',1);
    s|replace('a','b',count=1); s|replace(old='a',new='b'); s.startswith(('x','a')); s.startswith('b',1);
    s.endswith(('x','b')); s.split(none,1)|join('+'); s.split('.',maxsplit=1)|join('+'); s.split(sep='.')|join('+');
    '{0}'.format(s); '{x}'.format(x=s); '{:3}'.format(n); '%d' % n; n % 2; n // 2; ([1] * 2)|length; 'a' * 2;
    u|default; u|default(default_value=1); ns|map('round')|join; ns|select('le',2)|join; ns|select('==',1)|join;
    ds|selectattr('v','>',1)|list|length; ds|selectattr('k.j')|list|length; ds|map(attribute='k.j')|join;
    ds|map(attribute='v')|join; ds|sum(attribute='k.j'); joiner()(); cycler(1).next(); unk_token; range(1,7,2)|join;
    dict(a=1)|tojson; strftime_now('%%'); s[::-1]; 1 < n < 9; 'a' 'b'; '\\x41\\t'; (1,2)|length; [1,]|length;
    s|trim|first; s.upper()|last; 'ab'|list|length; (s ~ n)|reverse; messages[0].role|first; d|tojson|sort|length;
    messages[0]['role']|unique|join; s|lower|join('-'); 'ab'|min; 'ab'|max; 'ab'|map('upper')|join; 'ab'|select|join;
    'aB'|reject('lower')|join; s.split('.')|first; ('%d' ~ s) % n"""
EXPRESSIONS = [each.strip() for each in f"{FILTERS};{TESTS};{OTHERS}".split(";")]
MACRO = "{% macro m(a, b=2, c=3) %}{{ a }}{{ b }}{{ c }}{% endmacro %}"
RUN = [
    *(f"{{{{ {each} }}}}" for each in EXPRESSIONS),
    *(f"{MACRO}{{{{ m({given}) }}}}" for given in ("", "1", "1, c=4", "1, c=4, b=5", "1, b=4", "*ns[:2]")),
    *(
        f"{{% for x in ns %}}{{{{ loop.{x} }}}}{{% endfor %}}"
        for x in ("cycle(1, 2)", "changed(x)", "depth", "revindex0")
    ),
    "{% macro v() %}{{ varargs|length }}{% endmacro %}{{ v(1) }}",
    "{% macro k(kwargs) %}{{ kwargs }}{% endmacro %}{{ k(1) }}",
    "{% macro c() %}{{ caller() }}{% endmacro %}{% call c() %}a{% endcall %}",
    "{% set x | upper %}a{% endset %}{{ x }}",
    "{% set x %}a{% endset %}{{ x }}",
    "{% filter upper %}a{% endfilter %}{% generation %}b{% endgeneration %}",
    "{% for x in 'ab' %}{{ x }}{% endfor %}",
    "{% for x in s|trim %}{{ x }}{% endfor %}",
    "{% for a, (b, c) in [(1, (2, 3))] %}{{ c }}{% endfor %}",
    "{% for x in ns if x > 1 %}{{ x }}{% break %}{% endfor %}{% for x in [] %}{% else %}none{% endfor %}",
]
UNPARSED = [
    "{% raw %}{{{% endraw %}",
    "{% with a = 1 %}{{ a }}{% endwith %}",
    "{% block b %}{% endblock %}",
    "{%+ if n %}{% endif %}",
    "{{ 2 ** 3 }}",
    "{{ '\\u00e9' }}",
    "{{ '\\0' }}",
    "{{ 1e3 }}",
    "{% set é = 1 %}",
    "{{ n in (1,) }}",
    "{{ () }}",
    "{{ n is not none | string }}",
    "{% for x in ns recursive %}{% endfor %}",
    "{% filter upper | trim %}a{% endfilter %}",
]


def in_jinja(source):
    """Its text and its gaps."""
    gaps, talk = [], Conversation(SHORT, extras=VALUES)
    return asyncio.run(render(in_this_process, source, talk, {"unk_token": "<unk>"}, gaps.extend)), gaps


def model_with(folder, template):
    metadata, tensors = tiny_llama()
    write(folder / "m.gguf", metadata | {"tokenizer.chat_template": (STR, template)}, tensors)
    return folder / "m.gguf"


def test_each_filter_and_test_of_jinja_is_tried():
    assert set(re.findall(r"\|(\w+)", FILTERS)) == jinja2.defaults.DEFAULT_FILTERS.keys()
    assert set(re.findall(r"is (\w+)", TESTS)) == set(filter(str.isalpha, jinja2.defaults.DEFAULT_TESTS))


def test_a_gap_is_found_just_where_llama_server_fails_or_differs(llama_cpp, tmp_path):
    branches = "".join(f"{{% if case == {number} %}}[{source}]{{% endif %}}" for number, source in enumerate(RUN))
    wrong = []
    with llama_server(model_with(tmp_path, branches + TEMPLATE)) as apply_template:
        for number, source in enumerate(RUN):
            text, gaps = in_jinja(f"[{source}]{TEMPLATE}")
            theirs = apply_template(messages=SHORT, chat_template_kwargs=VALUES | {"case": number})
            if (theirs != text) != bool(gaps) or any(gap.stops_parsing for gap in gaps):
                wrong.append((source, text, theirs, gaps))
    assert wrong == []


@pytest.mark.parametrize("source", UNPARSED)
def test_syntax_that_the_engine_lacks_keeps_llama_server_from_starting(has_llama_cpp, tmp_path, source):
    template = f"{TEMPLATE}\n{{% if tools %}}{source}{{% endif %}}"
    [gap] = in_jinja(template)[1]
    assert (gap.stops_parsing, gap.line) == (True, 2)
    if has_llama_cpp:
        with llama_server(model_with(tmp_path, template)) as apply_template:
            assert apply_template is None


def test_the_tables_hold_the_names_in_the_source_of_llama_cpp(llama_cpp):
    def found(pattern, file):
        return set(re.findall(pattern, (ggml.prefix() / "source" / file).read_text("utf-8")))

    assert found(r'\{ "(.+?)", +LLM_CHAT_TEMPLATE_', "src/llama-chat.cpp") == built_in.NAMES
    assert found(r'\{"test_is_(\w+)"', "common/jinja/value.cpp") - {"escaped", "filter"} == engine.TESTS  # these throw
    statements = found(r'name == "(\w+)"', "common/jinja/parser.cpp") - {"endgeneration"}
    assert statements | {"elif", "else"} == engine.STATEMENTS
    built_ins = found(r'(?m)^ +\{"(\w+)", ', "common/jinja/value.cpp")
    assert built_ins & {*dir(str), *dir(list), *dir(dict)} == engine.METHODS | {"join"}  # which throws for a string
