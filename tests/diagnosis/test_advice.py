"""Each real program shows its finding on the right line, and the same program with our advice applied does not."""

import functools
from pathlib import Path

import pytest

from pt2tui.diagnosis.changes import changes
from tests.support import Scenarios

# module, scenario, kind, severity, words of the title, words of the fix
PROVEN = [
    ("tensors", "first_new_size", "recompile", "info", "x.size(0) changed from 4 to 6", "maybe_mark_dynamic(x, 0)"),
    ("tensors", "all_sizes_dynamic", "recompile", "info", "x.size(0) changed from 4 to 6", "dynamic=True"),
    ("tensors", "first_size_one", "recompile", "info", "x.size(0) changed from 1 to 4", "pad x to at least 2"),
    ("values", "keyword_arguments", "recompile", "info", "another set of arguments", "same arguments"),
    ("tensors", "static_sizes", "recompile", "warning", "x.size(0) keeps changing: 4, 5, 6, 7", "dynamic=False"),
    ("tensors", "unrolled_loop", "recompile", "warning", "frames.size(0) keeps changing", "body of the loop"),
    ("tensors", "pinned_and_padded", "recompile", "warning", "frames.size(0) keeps changing", "pad the input"),
    ("tensors", "size_one", "recompile", "info", "x.size(0)", "pad x to at least 2"),
    ("tensors", "size_branch", "recompile", "info", "<= 8 no longer holds: it is 20", "branch on this size outside"),
    ("tensors", "equal_sizes", "recompile", "info", "x.size(1) == x.size(0)", "unequal"),
    ("tensors", "parameter_sizes", "recompile", "warning", "4, 5, 6", "force_parameter_static_shapes"),
    ("tensors", "strides", "recompile", "info", "x.stride(0) changed from 4 to 1", "x.contiguous()"),
    ("tensors", "dtypes", "recompile", "info", "from float32 to bfloat16", "x.to(torch.float32)"),
    ("tensors", "devices", "recompile", "info", "x.device changed from meta to cpu", "one device"),
    ("tensors", "ranks", "recompile", "info", "the rank of x changed from 2 to 3", "Reshape x"),
    ("tensors", "requires_grad", "recompile", "info", "x.requires_grad changed from False to True", "detach"),
    ("tensors", "inference_tensor", "recompile", "info", "inference mode", "Clone x"),
    ("tensors", "aliases", "recompile", "info", "left and right are now one tensor", "clone()"),
    ("tensors", "grad_mode", "recompile", "info", "grad mode was switched off", "Keep grad mode the same"),
    ("tensors", "autocast", "recompile", "info", "autocast was switched on", "Keep autocast the same"),
    ("tensors", "default_dtype", "recompile", "info", "default dtype changed to float64", "the same"),
    ("values", "counter", "recompile_limit", "warning", "self.steps keeps changing: 0, 1, … 7", "a tensor"),
    ("values", "counter_heading_for_the_limit", "recompile", "warning", "0, 1, … 5", "a tensor"),
    ("values", "index", "recompile_limit", "warning", "position keeps changing", "look the item up outside"),
    ("values", "scalar", "recompile", "warning", "rate keeps changing: 0.1, 0.05, 0.025, 0.0125", "a tensor"),
    ("values", "global_value", "recompile", "warning", "TEMPERATURE keeps changing: 1, 2, 3", "a tensor"),
    ("values", "label", "recompile_limit", "warning", "name keeps changing: 'batch-0'", "outside the compiled"),
    ("values", "growing_list", "recompile", "warning", "len(history) keeps changing: 2, 3, 4, 5", "stack it"),
    ("values", "dict_keys", "recompile", "info", "batch", "same keys"),
    ("values", "missing_key", "recompile", "info", "batch", "same keys"),
    ("values", "types", "recompile", "info", "pair is no longer a list", "same type"),
    ("values", "optional_tensor", "recompile", "info", "mask is no longer None", "In place of None"),
    ("values", "tensor_then_none", "recompile", "info", "mask changed from a tensor to None", "In place of None"),
    ("values", "new_class_each_call", "recompile", "warning", "settings is another object", "once and reuse"),
    ("values", "hooks", "recompile", "info", "the hooks of layer changed", "before the first"),
    ("values", "backends", "recompile", "warning", "the backend changed", "backend once"),
    ("breaks", "printing", "graph_break", "warning", "print()", "reorderable_logging_functions"),
    ("breaks", "logger", "graph_break", "warning", "logging call", "is_compiling"),
    ("breaks", "item_in_a_loop", "graph_break", "warning", ".item() reads a tensor's value, so net", "as a tensor"),
    ("breaks", "captured_item", "graph_break", "warning", ".item()", "capture_scalar_outputs"),
    ("breaks", "branch", "graph_break", "warning", "a branch on a tensor's value", "torch.where"),
    ("breaks", "branch_with_cond", "graph_break", "warning", "a branch on a tensor's value", "torch.cond"),
    ("breaks", "data_dependent_shape", "graph_break", "warning", "nonzero", "capture_dynamic_output_shape_ops"),
    ("breaks", "untraceable_call", "graph_break", "warning", "zlib.crc32", "outside the compiled code"),
    ("breaks", "backward", "graph_break", "warning", "Tensor.backward()", "call backward() outside"),
    ("failures", "pinned_dim", "constraint_violation", "error", "x.size(0) is declared dynamic", ".size("),
    ("failures", "pinned_dim_allowed", "constraint_violation", "error", "pins it to 5", "maybe_mark_dynamic"),
    ("failures", "export_pinned", "constraint_violation", "error", "x.size(0) (batch)", ".size("),
    ("failures", "export_pinned_strict", "constraint_violation", "error", "pins it to 6", ".size("),
    ("failures", "export_pinned_with_auto", "constraint_violation", "error", "pins it to 6", "Dim.AUTO"),
    ("failures", "export_range", "constraint_violation", "error", "x.size(0) <= 16", "Narrow the declared range"),
    ("failures", "export_branch", "data_dependent", "error", "if count > 3", "torch.cond"),
    ("failures", "export_branch_strict", "data_dependent", "error", "if count > 3", "torch._check"),
    ("failures", "draft_branch", "data_dependent", "warning", "u0 > 3 is True", "torch._check"),
    ("failures", "draft_pinned", "specialization", "warning", "x.size(0) is pinned to 6", ".size("),
    ("failures", "fullgraph_branch", "data_dependent", "error", "a branch on a tensor's value", "torch.where"),
    ("failures", "fullgraph_print", "compile_error", "error", "print()", "is_compiling"),
    ("failures", "draft_missing_fake", "export_error", "warning", "has no fake kernel", "register_fake"),
    ("failures", "draft_wrong_fake", "export_error", "warning", "disagrees", "register_fake"),
    ("caches", "guard_miss", "cache_guard_miss", "warning", "cached for x.size(0) ≤ 15, but it is 100", "each side"),
]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @functools.cache
    def scenarios(module):
        return Scenarios(Path(__file__).with_name("programs") / f"{module}.py", tmp_path_factory.mktemp(module))

    return scenarios


def real(findings):
    return [finding for finding in findings if finding.kind not in ("cache_hit", "specialization")]


@pytest.mark.parametrize(("module", "name", "kind", "severity", "title", "fix"), PROVEN, ids=[row[1] for row in PROVEN])
def test_advice_works(recorded, module, name, kind, severity, title, fix):
    scenarios = recorded(module)
    findings = scenarios.load(name).findings
    [finding] = [each for each in findings if each.kind == kind]
    assert (finding.severity, findings[0]) == (severity, finding)
    assert title in finding.title
    assert fix in finding.fix
    assert scenarios.is_marked(finding.location), finding.location
    assert len(real(findings)) <= 1

    assert scenarios.raised(name, "fixed") is None
    after = scenarios.load(name, "fixed").findings
    assert real(after) == []
    assert kind not in [each.kind for each in after]


def test_a_finite_mix_says_which_limit_is_enough(recorded):
    scenarios = recorded("tensors")
    [finding] = scenarios.load("mode_mix").findings
    assert (finding.kind, finding.runs_eager) == ("recompile_limit", True)
    assert "3 ranks of x × 3 modes" in finding.title
    assert "recompile_limit = 9" in finding.fix
    assert "recompile_limit" not in [each.kind for each in scenarios.load("mode_mix", "fixed").findings]


def test_a_compiled_optimizer_recompiles_for_its_rate_and_its_own_breaks_are_normal(recorded):
    scenarios = recorded("values")
    recompile, *breaks = scenarios.load("learning_rate").findings
    assert recompile.title == "Adam.step recompiled: self.param_groups[0]['lr'] changed from 0.0333333 to 0.0466667"
    assert "lr=torch.tensor" in recompile.fix
    assert "the model" not in [compile.name for compile in scenarios.load("learning_rate").compiles]
    assert scenarios.is_marked(recompile.location)
    assert {(each.kind, each.severity, each.fix) for each in breaks} == {("graph_break", "info", None)}
    assert {each.kind for each in scenarios.load("learning_rate", "fixed").findings} == {"graph_break"}


def test_each_further_capture_of_compiled_autograd_is_accounted_for(recorded):
    [finding] = [each for each in recorded("tensors").load("compiled_autograd").findings if each.kind == "recompile"]
    assert (finding.count, finding.compile_ids[0], finding.seconds > 0) == (1, "!1", True)
    assert recorded("tensors").is_marked(finding.location)


def test_it_warns_before_the_limit(recorded):
    [finding] = recorded("values").load("counter_heading_for_the_limit").findings
    assert "6 variants and the recompile limit is 8" in finding.detail


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("tensors", "train_then_eval"),
        ("values", "flag"),
        ("breaks", "on_purpose"),
        ("failures", "harmless_specialization"),
    ],
)
def test_what_is_normal_raises_no_alarm(recorded, module, name):
    findings = recorded(module).load(name).findings
    assert findings
    assert {finding.severity for finding in findings} == {"info"}


def test_one_cause_in_many_layers_is_one_finding(recorded):
    [finding] = recorded("tensors").load("one_cause_in_many_layers").findings
    assert "['keys'].size(1) changed from 4 to 6" in finding.title


def test_a_break_takes_in_the_recompiles_that_follow_it(recorded):
    [finding] = recorded("breaks").load("item_in_a_loop").findings
    assert (finding.count, finding.runs_eager) == (3, True)
    assert "(5, 7) caused 1 recompile" in finding.detail
    assert "https://" in finding.quote
    assert "Traceback" not in finding.quote


@pytest.mark.parametrize(
    ("name", "kind", "severity", "title", "quoted"),
    [
        ("wrong_shapes", "compile_error", "error", "a and b must have same reduction dim", "fake tensor"),
        ("backend_error", "compile_error", "error", "KeyError: 'kernel'", "no kernel for this graph"),
        ("suppressed_backend_error", "compile_error", "warning", "no kernel for this graph", "BackendCompilerFailed"),
        ("export_error", "export_error", "error", "ValueError: this model cannot run", "ValueError"),
        ("export_pinned_and_caught", "constraint_violation", "error", "pins it to 6", "Constraints violated"),
    ],
)
def test_a_failure_is_told_once_with_its_chain(recorded, name, kind, severity, title, quoted):
    scenarios = recorded("failures")
    [finding] = scenarios.load(name).findings
    assert (finding.kind, finding.severity, finding.runs_eager) == (kind, severity, severity == "warning")
    assert title in finding.title
    assert quoted in finding.quote
    assert name.startswith("suppressed") or scenarios.is_marked(finding.location)


def test_a_data_dependent_error_says_where_its_symbol_came_from(recorded):
    [finding] = recorded("failures").load("export_branch").findings
    assert "u0 comes from a tensor's values at failures.py" in finding.detail
    assert "count = n.item()" in finding.detail


def test_a_custom_pass_is_cached_once_it_has_a_name(recorded):
    scenarios = recorded("caches")
    [finding] = scenarios.load("bypass").findings
    assert (finding.kind, finding.severity) == ("cache_bypass", "warning")
    assert "CustomGraphPass" in finding.fix
    assert scenarios.load("bypass", "fixed").findings == ()


def test_a_key_that_differs_in_many_inputs_names_only_the_first(recorded):
    before, after = (recorded("caches").load(name) for name in ("cold_key", "other_inputs"))
    [finding] = changes(before.processes, before.findings, after.processes, after.findings).new
    assert finding.detail.count("the inputs") == 1
    assert "the inputs: float32[4, 4] → float64[4, 4]" in finding.detail


def test_a_key_that_drifts_holds_once_its_value_is_sorted(recorded):
    scenarios = recorded("caches")
    before = scenarios.load("cold_key")

    def new(variant):
        after = scenarios.load("drifted_key", variant)
        return changes(before.processes, before.findings, after.processes, after.findings).new

    [finding] = new("fault")
    assert (finding.kind, finding.fix[-8:]) == ("cache_key_change", "Sort it.")
    assert "max_autotune_gemm_backends: ATEN,CPP → CPP,ATEN" in finding.detail
    assert [each.kind for each in new("fixed")] == ["cache_hit"]
