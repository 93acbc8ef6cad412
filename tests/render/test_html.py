"""`--format html`, as a file and in a real browser."""

import json
import re
import sys
from pathlib import Path
from subprocess import run

import pytest

from benchmarks.corpus import Unavailable
from benchmarks.html_speed import chromium
from benchmarks.synthetic import write_model
from tests.inputs.documents import backlog, linear, plan, policy
from tests.inputs.recordings import call, mm, trace
from tests.support import check, refusal, spawn, tca, write

SCALAR, TENSOR = "ampere_sgemm_128x64_nn", "ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_nn"
LARGE = {"rows": 4096, "n": 4096, "k": 4096}
HOSTILE = [
    "</script><script>document.title='taken'</script>",
    "<!--<script>",
    "\"'><img src=x onerror=document.title='taken'>",
    "</title></svg><b>&amp; ]]>",
    "__proto__ ${a} \\u003c (a+)+[",
    "층.größe",
]
CONTROLS = {"a\u202eb\u2066": "a\\u202eb\\u2066", "a\x00\x1b\u2028b": "a\\x00\\x1b\\u2028b"}


@pytest.fixture(scope="module")
def browser():
    try:
        with chromium() as started:
            yield started
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture
def visit(browser):
    """Opens the report of these arguments. No page may log anything, or ask for anything but itself."""
    context, requests, messages = browser.new_context(offline=True), [], []
    context.on("request", lambda request: requests.append(request.url))
    context.on("console", lambda message: messages.append(message.text))
    context.on("weberror", lambda error: messages.append(str(error.error)))
    address = Path("report.html").resolve().as_uri()

    def opened(*args):
        result = tca("report", *args, "-o", "report.html")
        assert result.code == 0, result.text
        page = context.new_page()
        page.goto(address)
        return page

    yield opened
    context.close()
    assert (set(requests), messages) == ({address}, [])


@pytest.fixture
def model():
    policy(backlog(sites=["head"], ticket="T-7"))
    return plan(
        linear("layer.10.up", **LARGE),
        linear("layer.2.up", **LARGE),
        linear("layer.2.down", dtype="f16", count=3, **LARGE),
        linear("head", rows=1024, n=2048, k=4096),
        linear("router", rows=8, n=4, k=8, count=2),
    )


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def sites(page):
    return texts(page, "tr.op .site")


def explanation(page):
    return " ".join(texts(page, "tr.explanation dd"))


@pytest.mark.parametrize(("command", "code"), [("check", 1), ("report", 0)])
def test_the_format_is_chosen_by_option_or_by_suffix(model, command, code):
    result = tca(command, model, "--format", "html")
    assert result.code == code
    assert result.out.startswith("<!doctype html>\n<!-- tensorcore-audit")
    tca(command, model, "-o", "r.html")
    assert Path("r.html").read_text(encoding="utf-8") == result.out


def test_every_run_writes_the_same_bytes(model, monkeypatch):
    pages = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        pages.add(spawn("check", model, "--format", "html").out)
    assert len(pages) == 1
    assert pages != {""}


def test_a_run_that_cannot_audit_removes_the_old_page(model):
    tca("check", model, "-o", "r.html")
    refusal("check", "missing.toml", "-o", "r.html")
    assert not Path("r.html").exists()


def test_other_formats_do_not_import_it(model):
    command = [sys.executable, "-X", "importtime", "-m", "tensorcore_audit", "check", model]
    imported = run(command, capture_output=True, text=True, check=False).stderr
    assert "render.findings" in imported
    assert "render.html" not in imported


def test_the_policy_admits_only_the_pages_own_script_and_style(model):
    page = tca("check", model, "--format", "html").out.replace("&#x27;", "'")
    assert re.search(r"default-src 'none'; style-src 'sha256-[^' ]+'; script-src 'sha256-[^' ]+';", page)


def test_like_ops_share_their_explanation():
    page = tca("check", write_model(Path("m.onnx"), 2000), "--target", "H100", "--format", "html").out
    data = json.loads(re.search(r'id="data">([^<]*)', page)[1])
    assert (len(data["sites"]), len(data["profiles"])) == (2000, 4)


def test_findings_are_ranked_and_the_costless_are_folded(visit, model):
    page = visit(model)
    assert page.text_content("h1").startswith("FAIL 3 violations, 1 exempt")
    assert texts(page, "#fix .site:visible") == ["layer.*.up", "head"]
    assert re.match(r"1~[\d.]+ ms[\d.]+%±\d+%FAILtf32-off", texts(page, "#fix tbody tr")[0])
    assert "Times are estimates for A100" in page.text_content("#fix .note")
    page.click("#fix summary")
    assert texts(page, "#fix .site:visible")[-1] == "router"
    page.click("#fix .site")
    assert sites(page) == ["layer.2.up", "layer.10.up"]


def test_a_point_stands_for_a_folded_op(visit, model):
    page, op = visit(model), check(model).json["ops"][0]
    tflops, intensity = op["flops"] / op["estimated_us"] / 1e6, 2 * 4096 / (3 * 4)
    titles = texts(page, ".points polygon.estimated title")
    assert (len(titles), page.locator(".points circle.estimated").count()) == (3, 1)
    assert titles[0].startswith("layer.*.up")
    assert titles[0].endswith(f"~{tflops:.3g} TFLOP/s at {intensity:.0f} FLOP/byte")
    roofs = {"memory, 2,039 GB/s", "CUDA cores, f32: 19.5", "tensor cores, f16: 312"}
    assert roofs <= set(texts(page, ".plot text"))


def test_measured_points_are_filled_and_each_gpu_has_a_plot(visit):
    page = visit(trace(mm(SCALAR)), plan(linear(), target="H100"))
    assert page.locator(".plot").count() == 2
    fills = page.eval_on_selector_all(".points > *", "all => all.map((each) => getComputedStyle(each).fill)")
    assert [fill == "rgba(0, 0, 0, 0)" for fill in fills] == [False, True]


@pytest.mark.parametrize(
    ("recording", "reason"),
    [
        (lambda: trace(call("aten::mm", SCALAR)), "no op's shape is known"),
        (lambda: trace(mm(SCALAR), device=None), "the GPU is not known"),
    ],
)
def test_a_sentence_stands_where_there_is_nothing_to_plot(visit, recording, reason):
    page = visit(recording())
    assert reason in page.text_content("#roofline")
    assert not page.locator(".plot").count()


def test_modules_fold_their_layers_and_are_split_by_unit(visit):
    ops = [linear(f"layer.{index}.mlp", dtype=dtype, **LARGE) for index, dtype in enumerate(["f32", "f16"])]
    page = visit(plan(*ops, linear("head.a", dtype="f16"), linear("head.b", dtype="f16")))
    assert texts(page, ".modules .site") == ["layer.*.mlp", "head"]
    units = [each.partition(": ~")[0] for each in texts(page, ".modules title")]
    assert units == ["tensor_core", "cuda_core", "tensor_core"]
    assert [each[:1] for each in texts(page, ".modules b")] == ["~", ""]


def test_dots_and_slashes_both_divide_a_site(visit):
    page = visit(plan(linear("m.h.0.fc/linear", **LARGE), linear("m.h.1.fc/linear"), linear("m.lm_head")))
    assert texts(page, ".modules .site") == ["m.h.*.fc", "m.lm_head"]


@pytest.mark.parametrize(
    ("column", "first", "last"),
    [
        ("site", "head", "router"),
        ("dtype", "layer.2.down", None),
        ("shape", None, "router"),
        ("calls", "layer.2.down", None),
        ("time", "layer.2.up", "router"),
        ("unit", None, "layer.2.down"),
        ("verdict", None, "layer.2.down"),
        ("cause", "layer.2.down", None),
    ],
)
def test_a_heading_sorts_and_then_reverses(visit, model, column, first, last):
    page = visit(model)
    page.click(f"th[data-name={column}] button")
    found = sites(page)
    assert (found[0], found[-1]) == (first or found[0], last or found[-1])
    cells = "tr.op .site" if column == "site" else f"tr.op td.{column}"
    before = texts(page, cells)
    page.keyboard.press("Enter")
    after = texts(page, cells)
    assert (after[0], after[-1]) == (before[-1], before[0])


def test_ops_start_with_the_most_lost_and_sites_in_natural_order(visit, model):
    assert sites(visit(model))[:3] == ["layer.2.up", "layer.10.up", "head"]


def test_filters_combine(visit, model):
    page = visit(model)
    page.fill("#search", "LAYER.2")
    assert sites(page) == ["layer.2.up", "layer.2.down"]
    page.select_option("#unit", "tensor_core")
    assert sites(page) == ["layer.2.down"]
    page.select_option("#verdict", "exempt")
    assert (sites(page), page.text_content("#count")) == ([], "No op matches")
    page.select_option("#unit", "")
    page.fill("#search", "ported f32")
    assert sites(page) == ["head"]


def test_a_row_opens_by_mouse_and_by_keyboard(visit, model):
    page = visit(model)
    page.fill("#search", "head")
    page.click("tr.op .dtype")
    labels = ["Work", "Unit", "Time", "Cause", "Remedy", "Exemption", "Source", "Input"]
    assert texts(page, "tr.explanation dt") == labels
    for fact in ("f32 1024×2048×4096", "predicted by rule", "T-7: Not ported yet.", "plan.toml:"):
        assert fact in explanation(page)
    page.press("tr.op button", "Enter")
    assert not explanation(page)
    page.keyboard.press("Space")
    assert page.get_attribute("tr.op button", "aria-expanded") == "true"
    page.click("th[data-name=site]")
    assert "T-7" in explanation(page)


def test_a_recorded_op_shows_its_kernels(visit):
    page = visit(trace(mm(TENSOR, dtype="c10::Half")))
    page.click("tr.op")
    assert f"{TENSOR}: tensor_core" in explanation(page)
    assert "10.0 µs measured" in explanation(page)


def test_a_large_table_draws_one_page(visit):
    page = visit(write_model(Path("m.onnx"), 2000), "--target", "H100")
    assert (len(sites(page)), page.text_content("#count")) == (50, "1 to 50 of 2,000")
    page.fill("#search", "block.4*9.gate")
    assert page.is_disabled("#next")
    page.fill("#search", "*.up")
    page.click("#next")
    assert (sites(page)[0], page.text_content("#count")) == ("block.50.up", "51 to 100 of 500")


def test_problems_and_skipped_files_are_listed(visit):
    plan(linear(), name="inputs/plan.toml")
    write("inputs/notes.json", "{}")
    policy(backlog(sites=["gone"]))
    page = visit("inputs")
    assert "exemptions.toml:" in page.text_content("#problems")
    assert "notes.json" in page.text_content("#skipped")


def test_the_theme_follows_the_system(visit, model):
    page, backgrounds = visit(model), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.parametrize(("text", "shown"), [*((each, each) for each in HOSTILE), *CONTROLS.items()])
def test_users_text_stays_text(visit, text, shown):
    ops = [linear(text, **LARGE), linear("fc", kernels=[text]), linear("spared")]
    write("policy.json", json.dumps({"exempt": [backlog(sites=["spared"], reason="Why.", ticket=text)]}))
    page = visit(write("p.json", json.dumps({"target": "A100", "op": ops})), "--exemptions", "policy.json")
    assert texts(page, "#fix .site")[0] == sites(page)[0] == shown
    assert texts(page, ".points title")[0].startswith(shown)
    for row in page.locator("tr.op").all():
        row.click()
    assert f"{shown}: Why." in explanation(page)
    assert page.title() == "tensorcore-audit: FAIL"
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    page.fill("#search", shown)
    assert shown in sites(page)
