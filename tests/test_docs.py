"""Every code block of the README and the docs, read from the pages. One that no rule covers fails."""

import argparse
import ast
import csv
import json
import re
import runpy
import shlex
import socket
import sys
import tomllib
from itertools import product
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
import typer.main
from miniatures import all_classes
from pictures import picture, write_classes
from PIL import Image
from tiny import write_tiny_vit
from tiny_siglip import write_tiny_siglip

from fewsight import Classifier, methods
from fewsight.cli import app
from fewsight.encoder import find_backbone, hub
from fewsight.encoder.architecture import stated_architecture
from fewsight.encoder.model_files import local_files
from fewsight.episodes.data import split_classes
from fewsight.images import read_examples

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
COMMANDS = typer.main.get_command(app).commands
FENCE = re.compile(r"^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1", re.DOTALL | re.MULTILINE)

# Added after a command's own options, so that these win.
EPISODE = "--ways 2 --shots 1 --queries 2"
QUICK = {
    "benchmark": f"{EPISODE} --episodes 2",
    "train": f"{EPISODE} --episodes 2 --set validation_episodes=2",
    "reproduce": "--test-episodes 2 --set ways=2 --set shots=1 --set queries=2 --set episodes=2 "
    "--set validation_episodes=2",
    "plot": "--ways 3 --shots 2 --queries 2",
    "pretrain": "--epochs 0.02 --set batch=4 --set ways=2 --set shots=1 --set queries=2 "
    "--set validation_episodes=2 --set head_width=16 --set prototypes=16",
}
DATA_SETS = {
    "DATA": "cifar",
    "CIFAR100": "cifar",
    "data": "cifar",
    "mini-imagenet": "mini",
    "my-photos": "own",
}
OUTPUT_OPTIONS = ("-o", "--output", "--json", "--report", "--sort-into", "--plot", "--sheet")


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    @property
    def kind(self):
        if self.language == "python":
            by_page = {"docs/serving.md": "client", "docs/export.md": "onnx", "docs/developing.md": "method"}
            return by_page.get(self.page, "python")
        if self.language in ("", "text"):
            openings = {"fewsight ": "sh", "examples/\n": "tree", '"patch-mean":': "registry"}
            return next((kind for start, kind in openings.items() if self.text.startswith(start)), None)
        return self.language

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


BLOCKS = [
    Block(page, text.count("\n", 0, fence.start()) + 1, fence[2].strip(), fence[3])
    for page, text in PAGES.items()
    for fence in FENCE.finditer(text)
]
KINDS_WITH_A_TEST = set()


def blocks(kind):
    return [block for block in BLOCKS if block.kind == kind]


def each_block(kind):
    KINDS_WITH_A_TEST.add(kind)
    return pytest.mark.parametrize("block", blocks(kind), ids=lambda block: f"{block.page}:{block.line}")


def commands_on(page):
    return [words for block in blocks("sh") if block.page == page for words in block.commands]


def values_of(words, *options):
    return [words[index + 1] for index, word in enumerate(words) if word in options]


def is_run_here(words):
    """tests/web starts servers, and tests/cluster starts Ray."""
    on_a_cluster = any(word.startswith("--cluster") for word in words)
    return words[0] == "fewsight" and words[1] != "serve" and not on_a_cluster


def test_every_block_has_a_rule():
    assert [f"{block.page}:{block.line}" for block in BLOCKS if block.kind not in KINDS_WITH_A_TEST] == []
    assert [page for page, text in PAGES.items() if "```" in FENCE.sub("", text)] == []
    assert [kind for kind in KINDS_WITH_A_TEST if not blocks(kind)] == []


# The scratch folder


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """Data sets, a backbone, and a cache that keeps this backbone's borrowed names from other tests."""
    folder = tmp_path_factory.mktemp("docs")
    write_classes(folder / "cifar", all_classes("cifar-fs"), each=4)
    write_classes(folder / "mini" / "test", split_classes("mini-imagenet", "test"), each=4)
    write_classes(folder / "own", "abcde", each=4)
    write_tiny_vit(folder / "vit", depth=12, patch=14, width=16, heads=1)
    write_tiny_siglip(folder / "siglip")
    return folder


@pytest.fixture(autouse=True)
def offline_in_a_new_folder(stock, tmp_path, monkeypatch):
    def miniature_for(name, allow_flawed):
        if "/" not in name:
            stated_architecture(name)  # refuses a name that timm does not know
        return local_files(stock / ("siglip" if "siglip" in name else "vit"))

    def refuse(*arguments, **_):
        pytest.fail(f"An example reached for the network: {arguments}")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEWSIGHT_CACHE", str(stock / "cache"))
    monkeypatch.setattr(hub, "hub_files", miniature_for)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.fixture
def readers_files(stock):
    """What the pages take the reader to have."""
    for name, data_set in DATA_SETS.items():
        if not Path(name).exists():  # some file systems ignore case
            Path(name).symlink_to(stock / data_set)
    write_classes(Path("examples"), ["heron", "egret"])
    write_classes(Path("more-examples"), ["stork"])
    for folder in (Path("images"), Path("photos")):
        folder.mkdir()
        for kind in ("heron", "egret"):
            for number in (7, 8):
                picture(kind, number).save(folder / f"{kind}-{number}.jpg")
    for folder in ("good", "train/good", "test/good"):
        Path(folder).mkdir(parents=True)
        for number in range(len(folder), len(folder) + 3):
            picture("heron", 10 * number).save(f"{folder}/{number}.png")
    write_classes(Path("train"), ["egret"])
    write_classes(Path("test"), ["stork"])
    Path("parts").symlink_to("images")
    Path("pile").mkdir()
    for kind, number in product(("heron", "egret"), range(20, 32)):
        picture(kind, number).save(f"pile/{kind}-{number}.png")
    Path("classes.txt").write_text("heron\negret: a white bird\n", encoding="utf-8")
    picture("heron", 9).save("photo.jpg")
    picture("stork", 9).save("new.jpg")


# Commands that are run


def shortened(word):
    """A sweep's first and last values."""
    return re.sub(r"^([\w-]+=[^,]+),.*(,[^,]+)$", r"\1\2", word)


def script_of(page):
    """The page's commands in order, with METHOD standing for each run that the page then sweeps over."""
    script = [list(map(shortened, words)) for words in commands_on(page) if is_run_here(words)]
    sweeps = [sweep.partition("=") for words in script for sweep in values_of(words, "--sweep")]
    runs = [Path(run).name for name, _, values in sweeps if name == "backbone" for run in values.split(",")]
    for words in script:
        if "METHOD" in words:
            yield from ([word.replace("METHOD", method) for word in words] for method in runs or ["cpes"])
        else:
            yield words


def assert_written(path):
    files = [file for file in [path, *path.rglob("[!.]*")] if file.is_file()]
    assert files, f"{path} is missing or empty"
    for file in files:
        if file.suffix == ".png":
            with Image.open(file) as image:
                assert len(set(image.convert("L").getextrema())) == 2, f"{file} is blank"
        elif file.suffix == ".json":
            assert json.loads(file.read_bytes()), f"{file} is empty"
        else:
            assert file.stat().st_size, f"{file} is empty"


def assert_did_its_work(words, printed):
    command, outputs = words[1], [Path(path) for path in values_of(words, *OUTPUT_OPTIONS)]
    name, _, swept = "".join(values_of(words, "--sweep")).partition("=")
    for output in outputs:
        assert_written(output)
    assert outputs or printed.strip()

    if command == "predict":
        table = next((path.read_text(encoding="utf-8") for path in outputs if path.suffix == ".csv"), printed)
        labels = {Path(row["path"]).name: row["label"] for row in csv.DictReader(table.splitlines())}
        truth = {path.name: path.name.split("-")[0] for path in Path(words[3]).iterdir()}
        if words[3] == "parts/":
            rows = csv.DictReader(table.splitlines())
            chances = {Path(row["path"]).name: float(row["defect"]) for row in rows}
            assert {truth[name] for name in sorted(chances, key=chances.get)[:2]} == {"heron"}
        elif words[2].endswith(".txt"):  # a random backbone cannot read
            assert labels.keys() == truth.keys() and set(labels.values()) <= set(truth.values())
        else:
            assert labels == truth
    elif command == "fit" and words[2] == "good/":
        with pytest.warns(UserWarning, match="only one class"):
            assert Classifier.load(outputs[0]).fitted().good == "good"
    elif command == "fit":
        sources = set(words) - set(values_of(words, "--unlabelled"))
        given = {folder.name for word in sources if word.endswith("/") for folder in Path(word).iterdir()}
        assert set(Classifier.load(outputs[0]).classes_) == {"heron", "egret"} | given
    elif command == "benchmark":
        assert re.search(r"\d\.\d\d", printed)
        for row in ",".join([*values_of(words, "--method"), swept]).split(","):
            assert Path(row).name in printed
        if swept and "--plot" not in words:
            assert_written(Path(f"sweep-{name}.png"))
    elif command in ("train", "pretrain"):
        runs = [weights.parent for weights in outputs[0].rglob("model.safetensors")]
        assert len(runs) == len(swept.split(","))
        for run in runs:
            for file in ("settings.json", "metrics.json", "curves.png", "config.json"):
                assert_written(run / file)
            assert values_of(words, "--method") in ([], [find_backbone(run.resolve()).provenance.method])
        if swept:
            assert_written(outputs[0] / "sweep.png")


def run(cli, words):
    outcome = cli(*words[1:], *QUICK.get(words[1], "").split())
    assert outcome.status == 0, f"{shlex.join(words)}\n{outcome.err}"
    assert_did_its_work(words, outcome.out)
    if words[1] in ("audit", "suggest") and "-o" in words:
        fill_in_labels(Path(*values_of(words, "-o")))


def fill_in_labels(sample):
    """Answer as the reader would. Gives the rows."""
    rows = list(csv.DictReader(sample.read_text(encoding="utf-8").splitlines()))
    with sample.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": Path(row["path"]).name.split("-")[0]} for row in rows)
    return rows


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_run_here, commands_on(page)))])
def test_a_pages_commands_run_in_order(page, cli, readers_files):
    for words in script_of(page):
        run(cli, words)


# Commands that are parsed


def parse_fewsight(arguments):
    name, *rest = arguments
    return COMMANDS[name].make_context(name, rest).params


def parse_torchrun(arguments):
    from torch.distributed.run import get_args_parser

    launch = get_args_parser().parse_args(arguments)
    assert (launch.module, launch.training_script) == (True, "fewsight")
    parse_fewsight(launch.training_script_args)


def parse_make(targets):
    defined = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE)
    assert targets
    assert set(targets) <= set(defined)


def parse_pip(arguments):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    install = re.fullmatch(r"install (?:-e )?\.(?:\[(.+)\])?", " ".join(arguments))
    assert install
    assert set(re.findall(r"[^,]+", install[1] or "")) <= set(project["optional-dependencies"])


def parse_pytest(arguments):
    assert [path for path in arguments if path.startswith("tests") and not (ROOT / path).exists()] == []


def parse_curl(arguments):
    """tests/web sends this request, to a server of its own."""
    defaults, url = parse_fewsight(["serve"]), urlsplit(arguments[-1])
    assert (url.hostname, url.port) == (defaults["host"], defaults["port"])


class Parsed(Exception):
    pass


def parse_benchmark_script(arguments):
    script = ROOT / arguments[0]
    assert script.parent == ROOT / "benchmarks"
    source = script.read_text(encoding="utf-8")
    if not re.search(r"\.parse_args\(\)|chosen_parts\(", source):
        assert '__name__ == "__main__"' in source
        assert len(arguments[1:]) == len(set(re.findall(r"sys\.argv\[\d\]", source)))
        return

    def parse_and_stop(parser):
        assert parser.parse_known_args(arguments[1:])[1] == []
        raise Parsed

    already_imported = set(sys.modules)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Parsed):
        patch.syspath_prepend(script.parent)
        patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
        runpy.run_path(str(script), run_name="__main__")
    for sibling in {path.stem for path in script.parent.glob("*.py")} - already_imported:
        sys.modules.pop(sibling, None)


def parse_isolated(arguments):
    program, *rest = shlex.split(arguments[-1].removeprefix("ip link set lo up && "))
    assert arguments[:-1] == ["-rn", "sh", "-c"]
    PARSERS[program](rest)


PARSERS = {
    "unshare": parse_isolated,
    "fewsight": parse_fewsight,
    "torchrun": parse_torchrun,
    "make": parse_make,
    "pip": parse_pip,
    "pytest": parse_pytest,
    "curl": parse_curl,
    "python": parse_benchmark_script,
}


def commands_in_sentences(page):
    prose = re.sub(r"^#.*", "", FENCE.sub("", PAGES[page]), flags=re.MULTILINE)  # headings are synopses
    spans = re.findall(r"`([^`]+)`", prose)
    return [shlex.split(span) for span in spans if " " in span and span.split()[0] in PARSERS]


@each_block("sh")
def test_every_line_parses_as_written(block):
    for program, *arguments in block.commands:
        assert program in PARSERS, f"No rule covers {program}"
        assert not {"|", "&&", ";", ">"} & set(arguments), "No rule covers pipes, lists or redirection"
        PARSERS[program](arguments)


@pytest.mark.parametrize("page", [page for page in PAGES if commands_in_sentences(page)])
def test_commands_in_sentences_exist(page):
    for program, *arguments in commands_in_sentences(page):
        if program == "fewsight":  # a sentence may leave the arguments out
            known = {option for parameter in COMMANDS[arguments[0]].params for option in parameter.opts}
            assert {word.partition("=")[0] for word in arguments if word.startswith("-")} <= known
        else:
            PARSERS[program](arguments)


# Python, and files


@each_block("python")
def test_python_examples(block, readers_files, capsys):
    exec(block.text, {})
    printed = capsys.readouterr().out
    assert bool(printed) == ("print(" in block.text)
    assert "nan" not in printed.replace("[", " ").split()  # scikit-learn's score for a fold that failed
    for kind, label in re.findall(r"^images.(\w+)-\d\.jpg (\S+)", printed, re.MULTILINE):
        assert label == kind
    for saved in re.findall(r'\.save\("(.+?)"\)', block.text):
        assert Classifier.load(saved).classes_.tolist() == ["egret", "heron"]


@each_block("onnx")
def test_the_onnx_example_is_the_one_that_the_export_tests_run(block):
    assert block.text == PAGES[block.page].split("```python\n")[1].split("```")[0]
    exports = [words for words in commands_on(block.page) if words[:2] == ["fewsight", "export"]]
    assert f'InferenceSession("{parse_fewsight(exports[0][1:])["output"]}")' in block.text


@each_block("client")
def test_the_client_example_is_the_one_that_the_web_tests_run(block):
    assert [other.kind for other in BLOCKS if other.page == block.page] == ["sh", "sh", "client"]
    texts = [node.value for node in ast.walk(ast.parse(block.text)) if isinstance(node, ast.Constant)]
    parse_curl([text for text in texts if str(text).startswith("http")])


@each_block("registry")
def test_the_registry_line_names_the_file_and_class_of_the_new_method(block):
    ((_, place),) = ast.literal_eval(f"{{{block.text}}}").items()
    module, name = place.split(":")
    assert f"`src/{module.replace('.', '/')}.py`" in PAGES[block.page]
    assert f"class {name}(" in blocks("method")[0].text


@each_block("method")
def test_adding_a_method(block, cli, tiny, readers_files, tmp_path, monkeypatch):
    Path("patch_mean.py").write_text(block.text, encoding="utf-8")
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    monkeypatch.setitem(methods.METHODS, *re.findall('"(.*?)"', blocks("registry")[0].text))
    for line in (
        "fit examples/ -o birds.fewsight",
        "predict examples/ images/",
        "benchmark my-photos --sweep scale=5,10 --json records.json",
        "train DATA --split cifar-fs -o run",
    ):
        run(cli, ["fewsight", *line.split(), "--method", "patch-mean", "--backbone", str(tiny)])
    records = json.loads(Path("records.json").read_bytes())
    assert [(r["options"], r["accuracy"] > 90) for r in records] == [({"scale": s}, True) for s in (5, 10)]


@each_block("toml")
def test_recipe_examples(block, cli, readers_files):
    Path("mine.toml").write_text(block.text, encoding="utf-8")
    recipe = tomllib.loads(block.text)
    split, on_split = next(iter(recipe.get("on", {"cifar-fs": {}}).items()))
    run(cli, ["fewsight", "train", "DATA", "--split", split, "--recipe", "mine.toml", "-o", "run"])
    settings = json.loads(Path("run/settings.json").read_bytes())
    assert settings["method"] == recipe.get("method", "imaformer")
    assert settings["options"].items() >= recipe.get("options", {}).items()
    assert settings.items() >= on_split.items()


@each_block("json")
def test_config_examples(block):
    import timm
    from safetensors.torch import save_file

    from fewsight.encoder.vit import load_network

    config = json.loads(block.text)
    Path("mine").mkdir()
    Path("mine/config.json").write_text(block.text, encoding="utf-8")
    save_file(timm.create_model(config["architecture"], num_classes=0).state_dict(), "mine/model.safetensors")
    network = load_network(find_backbone("./mine"))
    assert network.vit.blocks[0].attn.num_heads == config["model_args"]["num_heads"]
    assert {"mean": list(network.mean), "std": list(network.std)} == config["pretrained_cfg"]


def write_examples(labelled):
    for number, (path, label) in enumerate(labelled):
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(label, number).save(path)


def assert_reads_as(source, labelled):
    found = [(path.resolve(), label) for path, label in read_examples(Path(source))]
    assert sorted(found) == sorted((path.resolve(), label) for path, label in labelled)
    assert len(found) > 1


@each_block("csv")
def test_label_file_examples(block):
    Path("labels.csv").write_text(block.text, encoding="utf-8")
    labelled = [(Path(row["path"]), row["label"]) for row in csv.DictReader(block.text.splitlines())]
    write_examples(labelled)
    assert_reads_as("labels.csv", labelled)


@each_block("tree")
def test_class_folder_examples(block):
    (top,), *classes = map(str.split, block.text.splitlines())
    labelled = [(Path(top, folder, file), folder.rstrip("/")) for folder, *files in classes for file in files]
    write_examples(labelled)
    assert_reads_as(top, labelled)
