"""The report's page, in Jinja. Everything that is filled in is escaped."""

TEMPLATE = """\
{% macro number(name, value) %}{{ columns[name].show(value) }}{% endmacro %}
{% macro table(kind, names) %}
<div class="wide"><table>
<thead><tr><th class="text">System</th><th>Pairs</th>
{% for column in columns.values() %}
<th>{{ column.title }}&nbsp;{{ "↑" if column.higher_is_better else "↓" }}</th>
{% endfor %}
</tr></thead>
{% for name in names %}
{% set quoted = published | selectattr("corpus", "eq", name) | list if kind != "languages" else [] %}
<tbody>
{% if name %}<tr><th class="text" colspan="{{ columns | length + 2 }}">{{ name }}</th></tr>{% endif %}
{% for system, result in systems.items() %}
{% set group = result[kind][name] if name else result.overall %}
<tr{% if system == mixture %} class="muted"{% endif %}>
<td class="text">{{ system }}{% if system == mixture %}<small>unprocessed</small>{% endif %}</td>
<td>{{ group.pairs }}
{% for status in ("missing", "failed") if group[status] %}
<small class="bad">{{ group[status] }} {{ status }}</small>
{% endfor %}
</td>
{% for column in columns %}
{% set score = group.scores.get(column) %}
<td>
{% if score %}
{{ number(column, score.mean) }}
{% if score.low is not none %}
<small>{{ number(column, score.low) }}, {{ number(column, score.high) }}</small>
{% endif %}
{% if score.pairs < group.pairs %}<small>n = {{ score.pairs }}</small>{% endif %}
{% else %}
–
{% endif %}
</td>
{% endfor %}
</tr>
{% endfor %}
{% for row in quoted %}
<tr class="quoted"><td class="text">{{ row.system }}<small>published: {{ row.source }}</small></td><td></td>
{% for column in columns %}
<td>{{ number(column, row.scores[column]) if column in row.scores else "–" }}</td>
{% endfor %}
</tr>
{% endfor %}
</tbody>
{% endfor %}
</table></div>
{% endmacro %}
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'">
<title>Evaluation on {{ dataset.source }}</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 78rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word }
h2 { margin: 2.2rem 0 .5rem } p, ul { max-width: 55rem } img { width: 100%; margin-top: 1.5rem }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { padding: .3rem .45rem; text-align: right; vertical-align: top } td { white-space: nowrap }
thead, tbody { border-bottom: 1px solid #c9ced6 }
.text { text-align: left; white-space: normal }
small { display: block; font-size: 11px } small, .muted td { color: #59636e }
.quoted { font-style: italic } .bad { color: #b3261e; font-weight: 600 }
.case { border: 1px solid #d8dce2; border-radius: 6px; padding: .6rem .9rem; margin: .7rem 0 }
.case p { margin: .3rem 0; max-width: none; max-height: 6em; overflow-y: auto }
.case span { white-space: nowrap; margin-right: .6rem }
.players { display: flex; flex-wrap: wrap; gap: .3rem 1rem } figure { margin: 0 } audio { height: 2.2rem }
</style>
</head>
<body>
<h1>Evaluation on {{ dataset.source }}</h1>
<p>{{ dataset.pairs }} pairs from {{ dataset.mixtures }} mixtures, split {{ dataset.split }}. Each figure is a mean over
pairs. Below it is its {{ "%.0f" | format(100 * protocol.confidence) }} % bootstrap interval, from resampling whole
mixtures{{ "; so few mixtures make it too narrow to trust" if dataset.mixtures < 20 }}.</p>
{% for system, result in systems.items() if result.overall.missing or result.overall.failed %}
<p class="bad">{{ system }}: {{ result.overall.missing }} missing and {{ result.overall.failed }} failed of
{{ dataset.pairs }} outputs. They stay in every mean, as failures. <a href="#problems">See which.</a></p>
{% endfor %}
<ul>
{% for note in notes %}
<li>{{ note }}</li>
{% endfor %}
</ul>

<h2>Overall</h2>
{{ table("corpora", [none]) }}
<img src="{{ chart }}" alt="Bars of the main scores for each corpus and system, as in the tables">
<h2>By corpus</h2>
{{ table("corpora", systems[mixture].corpora) }}
<h2>By language</h2>
{{ table("languages", systems[mixture].languages) }}

<h2>Composite rank</h2>
{% if ranks %}
<p>The challenge's: the mean of the dense ranks on four scores, among the systems of this run. Lower is better.</p>
<div class="wide"><table>
<thead><tr><th class="text">System</th>
{% for column in ranked.values() %}<th>{{ column.title }}</th>{% endfor %}<th>Composite</th></tr></thead>
<tbody>
{% for system, own in ranks.items() %}
<tr><td class="text">{{ system }}</td>{% for name in ranked %}<td>{{ own[name] }}</td>{% endfor %}
<th>{{ "%.2f" | format(own.composite) }}</th></tr>
{% endfor %}
</tbody>
</table></div>
{% else %}
<p>It needs TER, F1, SIM and P808, and this run lacks one of them.</p>
{% endif %}

{% if problems.values() | select | list %}
<h2 id="problems">Missing, failed and odd outputs</h2>
<p>A missing or failed output scores
{% for name, column in columns.items() %}
{{ column.title }} {{ "%g" | format(column.failure) }}{{ "." if loop.last else "," }}
{% endfor %}
An odd one is scored as it is.</p>
{% for system, rows in problems.items() if rows %}
<h3>{{ system }}</h3>
<ul>
{% for row in (rows | sort(attribute="status"))[:listed] %}
<li>{{ row.corpus }}, {{ row.mixture }}-{{ row.enrollment }}:
<span{% if row.status != "ok" %} class="bad"{% endif %}>{{ row.note }}</span></li>
{% endfor %}
{% if rows | length > listed %}<li>and {{ rows | length - listed }} more, in scores.csv</li>{% endif %}
</ul>
{% endfor %}
{% endif %}

<h2>Worst cases</h2>
<p>By {{ columns[worst_by].title }}, one per mixture, with the mixture's own scores in brackets. The players hold the
first {{ played }} s of each clip as MP3, all at one peak level.</p>
{% for system, cases in worst.items() if cases %}
<h3>{{ system }}</h3>
{% for case in cases %}
<div class="case">
<small>{{ case.corpus }}, {{ case.mixture }}-{{ case.enrollment }}</small>
<p>
{% for name, column in columns.items() if case.get(name) is not none and name not in ("sig", "bak") %}
<span>{{ column.title }} <b>{{ number(name, case[name]) }}</b> ({{ number(name, case.before[name]) }})</span>
{% endfor %}
</p>
{% if case.reference %}<p lang="{{ case.language }}"><b>Said:</b> {{ case.reference }}</p>{% endif %}
{% if "hypothesis" in case %}<p lang="{{ case.language }}"><b>Recognized:</b> {{ case.hypothesis }}</p>{% endif %}
<div class="players">
{% for role, source in case.players.items() %}
<figure><figcaption><small>{{ role }}</small></figcaption><audio controls src="{{ source }}"></audio></figure>
{% endfor %}
</div>
</div>
{% endfor %}
{% endfor %}

<h2>How this was measured</h2>
<ul>
<li>Data: {{ dataset.source }}, split {{ dataset.split }}, revision {{ dataset.revision }}
{%- if dataset.revision == dataset.digest %} (the digest of its audio and labels).
{% else %}. Its audio and labels have the digest {{ dataset.digest }}.{% endif %}</li>
{% for system, result in systems.items() if system != mixture %}
<li>{{ system }}: {{ result.source }}
{%- if result.kind == "model" %} (weights {{ result.weights }})
in {{ result.precision }} on {{ result.device }}{% endif %};
{{ result.inference }}. Median peak {{ result.median_peak }}.</li>
{% endfor %}
<li>The unprocessed mixture keeps its level. Median peak {{ systems[mixture].median_peak }}.</li>
{% if "ter" in columns %}<li>Text rule “{{ protocol.text_rule }}”, {{ rules[protocol.text_rule] }}.</li>{% endif %}
{% if "sim2" in columns %}<li>SIM2 is similarity by a second encoder to a different clip of the speaker.</li>{% endif %}
{% if "leak" in columns %}
<li>Leak is the output's level while the target is silent, relative to its level while the target speaks.</li>
{% endif %}
<li>Software:
{% for name, version in versions.items() %}{{ name }} {{ version }}{{ "." if loop.last else ", " }}{% endfor %}
</li>
</ul>
{% if scoring_models %}
<div class="wide"><table>
<thead><tr>
{% for title in ("Metric", "Languages", "Scoring model", "Digest") %}<th class="text">{{ title }}</th>{% endfor %}
</tr></thead>
<tbody>
{% for judge in scoring_models %}
<tr>
{% for cell in (judge.metric, judge.languages | join(", "), judge.source, judge.weights) %}
<td class="text">{{ cell }}</td>
{% endfor %}
</tr>
{% endfor %}
</tbody>
</table></div>
{% endif %}
</body>
</html>
"""
