import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pictures import picture, snapshot, write_classes
from PIL import Image

from fewsight import Classifier, FewsightError
from fewsight.export import checks, export_onnx
from fewsight.features import Embedder
from fewsight.images import Preprocessing, load_pixels

onnx = pytest.importorskip("onnx")
MANUAL = Path(__file__).parents[2] / "docs" / "export.md"
CLASSES = ["=1+1", "é, ü", "猫"]


def run_the_manual():
    names = {}
    exec(MANUAL.read_text(encoding="utf-8").split("```python\n")[1].split("```")[0], names)
    return names


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def exported(tiny, tmp_path_factory):
    """A saved classifier's folder after the command, which runs apart so that all its output is seen."""
    folder = tmp_path_factory.mktemp("exported")
    examples = write_classes(folder / "private-examples", CLASSES)
    Classifier.from_folder(examples, backbone=tiny, precision="float32").save(folder / "saved.fewsight")
    (folder / "model.onnx").write_text("someone's work")
    command = ["-m", "fewsight", "export", "saved.fewsight", "-o", "model.onnx", "--unknown-above", "0.5"]
    return folder, subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, check=True)


def test_it_writes_one_file_quietly_and_keeps_the_earlier_one(exported):
    folder, outcome = exported
    assert outcome.stdout == b""
    assert [line.split()[0] for line in outcome.stderr.splitlines()] == [b"Exporting", b"The", b"Saved"]
    assert (folder / "model.earlier-1.onnx").read_text() == "someone's work"
    assert {path.name for path in folder.iterdir()} == {
        *("private-examples", "saved.fewsight", "model.onnx", "model.earlier-1.onnx")
    }


def test_the_file_describes_itself(exported):
    model = onnx.load(exported[0] / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [
        (value.name, [side.dim_param or side.dim_value for side in value.type.tensor_type.shape.dim])
        for value in (*model.graph.input, *model.graph.output)
    ] == [
        ("pixels", ["batch", 224, 224, 3]),
        ("probabilities", ["batch", 3]),
        ("novelty", ["batch"]),
        ("unknown", ["batch"]),
    ]
    about = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    keys = ("classes", "method", "backbone", "unknown_above")
    assert [about[key] for key in keys] == [CLASSES, "auto", "tiny", 0.5]


def test_the_file_holds_no_paths(exported, tiny):
    content = (exported[0] / "model.onnx").read_bytes()
    for private in (tiny.parent.name, "private-examples", "000.png", "site-packages", "pipeline.py"):
        assert private.encode() not in content


def test_the_manual_prepares_pixels_as_fewsight_does(exported, capsys):
    Path("model.onnx").write_bytes((exported[0] / "model.onnx").read_bytes())
    Path("photos").mkdir()
    for orientation, frame in ((1, (101, 77)), (6, (2900, 1500)), (7, (333, 2500))):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture(CLASSES[1], 9).resize(frame).save(f"photos/{orientation}.jpg", exif=exif)
    names = run_the_manual()
    assert capsys.readouterr().out.startswith(f"{Path('photos/1.jpg')} ")
    expected = Classifier.load(exported[0] / "saved.fewsight").predict_proba(names["paths"])
    np.testing.assert_allclose(names["probabilities"], expected, atol=1e-3)

    for transform, shorter in (("whole", 224), ("crop", 256)):
        names.update(crop=transform == "crop", shorter=shorter)
        for path in names["paths"]:
            np.testing.assert_array_equal(
                names["load"](path), load_pixels(path, Preprocessing(224, transform))
            )


def test_the_manual_on_real_images(cli, tasks):
    Path("photos").mkdir()
    for kind in sorted((tasks / "waste").iterdir()):
        Path("examples", kind.name).mkdir(parents=True)
        for number, path in enumerate(sorted(kind.iterdir())[:10]):
            folder = Path("examples", kind.name) if number < 5 else Path("photos")
            (folder / f"{kind.name}-{number}.jpg").write_bytes(path.read_bytes())
    assert cli("export", "examples", "-o", "model.onnx").status == 0
    names, classifier = run_the_manual(), Classifier.from_folder("examples")
    # The file is float32, and the classifier may round to bfloat16.
    gaps = np.abs(names["probabilities"] - classifier.predict_proba(names["paths"])).max(1)
    assert gaps.mean() < 0.015
    assert gaps.max() < 0.08
    assert names["about"]["classes"] == classifier.classes_.tolist()


@pytest.fixture
def refusal(cli, tiny, tmp_path, monkeypatch):
    """The message of a command that must fail before it encodes an image or changes a file."""
    write_classes(Path("examples"), "ab")

    def run(*arguments, source="examples"):
        monkeypatch.setattr(Embedder, "embed", lambda *_: pytest.fail("Images were encoded."))
        before = snapshot(tmp_path)
        outcome = cli("export", source, "--backbone", tiny, "-o", "model.onnx", *arguments)
        assert (outcome.status, snapshot(tmp_path)) == (2, before)
        return outcome.err

    return run


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--method", "fewture"], "fewture cannot be exported"),
        (["--method", "cpse"], "Did you mean 'cpes'"),
        (["-o", "examples/a/000.png"], "ends in .onnx"),
    ],
)
def test_bad_arguments(refusal, arguments, cause):
    assert cause in refusal(*arguments)


def test_a_saved_classifier_of_another_method(refusal, tiny):
    Classifier.from_folder("examples", backbone=tiny, method="fewture").save("saved.fewsight")
    assert "fewture cannot be exported" in refusal(source="saved.fewsight")


def test_the_source_is_never_the_output(refusal, tiny):
    Classifier.from_folder("examples", backbone=tiny).save("model.onnx")
    assert "left as it is" in refusal(source="model.onnx")


def test_a_missing_extra(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert 'pip install ".[onnx]"' in refusal()


def test_too_many_weights(refusal, tiny, monkeypatch):
    classifier = Classifier.from_folder("examples", backbone=tiny)
    monkeypatch.setattr(checks, "MOST_BYTES", (tiny / "model.safetensors").stat().st_size)
    with pytest.raises(FewsightError, match="2 GB at most"):  # the backbone fits, but not with the examples
        export_onnx(classifier, "model.onnx")
    monkeypatch.setattr(checks, "MOST_BYTES", 10**6)
    assert "2 GB at most" in refusal()
