"""Templates and conversations that between them use what transformers adds to Jinja."""

from ggufscope.tokenizer.chat import sandbox


async def in_this_process(request):
    """For many templates that are known to be harmless: a process for each takes far longer."""
    return sandbox.answer(request)


WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Today's <b>weather</b> & wind in Zürich, 東京",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
SHORT = [{"role": "user", "content": "Hello"}]
TALK = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "  Grüße, 世界 🙂\r\nline two {{ 1 + 1 }} "},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "Bye"},
]
TOOL_TALK = [
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "content": None,
        "reasoning": "Look it up.",
        "tool_calls": [{"type": "function", "function": {"name": "weather", "arguments": {"city": "Zürich"}}}],
    },
    {"role": "tool", "content": '{"sky": "clear"}'},
]

TEMPLATES = {
    "tools": """{{ bos_token }}
{% if tools is not none %}
    <tools>
    {% for tool in tools %}
{{ tool | tojson }}
    {% endfor %}
    </tools>
{% endif %}
{% for message in messages %}
    {{- message.role }}: {{ message.content }}{{ message.reasoning_content }}{{ message.thinking }}
    {% for call in message.tool_calls %}{{ call.function.name }}({{ call.function.arguments | tojson }}){% endfor %}
    {{- eos_token }}
{% endfor %}
{% if add_generation_prompt %}assistant:{% endif %}
""",
    "tojson": """{{ tools | tojson(indent=2) }} {{ messages | tojson(true) }}
{{ messages | tojson(separators=(',', ':'), sort_keys=true) }} {{ messages | tojson(ensure_ascii=false) + '<&>' }}""",
    "raise_exception": """{% for message in messages %}
{% if message.role == 'narrator' %}{{ raise_exception('No narrators') }}{% endif %}{{ message.role }}
{% endfor %}""",
    "strftime_now": "{% if strftime_now is defined %}{{ strftime_now('%Y %%') }}{% endif %}",
    "namespaces": """{% set ns = namespace({'last': -1}, users=0) %}
{% for message in messages if message.role == 'user' %}
{% set ns.users = ns.users + 1 %}{% set ns.last = loop.index0 %}
{% endfor %}
{{ ns.users }} {{ ns.last }} {{ dict(messages[0], role='x') }} {{ dict.fromkeys('ab', 1) }}""",
    "loop controls": """{% for message in messages %}
    {% if message.role == 'system' %}{% continue %}{% endif %}
    {{ message.content | trim }}
    {% if message.role == 'assistant' %}{% break %}{% endif %}
{% endfor %}""",
    "generation": """{% set seen = 'no' %}
{% for message in messages %}
    {%- generation -%}
        {{ message.content }}<{{ loop.index }}>
    {% endgeneration %}
{% endfor %}
{% generation %}{% set seen = 'yes' %}{% endgeneration %}{{ seen }}""",
    "variables": "{{ documents }} {{ tools is defined }} {{ enable_thinking }} {{ unset }} {{ unk_token }}\r\n\r\n",
}

ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
GREEDY = "{% set ns = namespace(s='x') %}\n{% for i in range(40) %}{% set ns.s = ns.s + ns.s %}{% endfor %}"
RECURSIVE = "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}"
