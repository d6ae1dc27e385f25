"""Finding a backbone: names, paths, hashes and downloads."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
import timm
import torch
from safetensors.torch import save_file
from tiny import random_vit, write_tiny_vit

from fewsight.encoder.backbone import DEFAULT_BACKBONE, find_backbone
from fewsight.encoder.hub import PINS, BackboneUnavailable, download_size
from fewsight.encoder.vit import load_network
from fewsight.errors import FewsightError

pytestmark = pytest.mark.usefixtures("empty_cache")


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server.hub
        hub.requests.append(self.path)
        name = re.sub(r"/resolve/\w+", "", self.path.removeprefix("/"))
        content = hub.files.get(name, b"")
        self.send_response(200 if content or hub.is_sign_in_page else 404)
        self.send_header("Content-Length", str(len(content)))
        if not hub.is_sign_in_page:
            self.send_header("X-Repo-Commit", "a" * 40)
        if content:
            git_hash = hashlib.sha1(b"blob %d\0%b" % (len(content), content))
            digest = git_hash if name.endswith(".json") else hashlib.sha256(content)
            self.send_header("ETag", f'"{digest.hexdigest()}"')
        else:
            has_repository = any(known.startswith(name.rpartition("/")[0] + "/") for known in hub.files)
            self.send_header("X-Error-Code", "EntryNotFound" if has_repository else "RepoNotFound")
        self.end_headers()
        return b"<html>Sign in".ljust(len(content)) if name in hub.replaced_by_page else content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def point_hub_at(port, monkeypatch):
    endpoint = f"http://127.0.0.1:{port}"
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on loopback that holds "someone/tiny", and an empty cache for it."""
    folder = write_tiny_vit(tmp_path / "served")
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.hub = SimpleNamespace(
        files={f"someone/tiny/{path.name}": path.read_bytes() for path in folder.iterdir()},
        folder=folder,
        cache=tmp_path / "hub-cache",
        requests=[],
        replaced_by_page=set(),
        is_sign_in_page=False,
    )
    point_hub_at(server.server_port, monkeypatch)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(server.hub.cache))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server.hub
    server.shutdown()
    server.server_close()


def edit_config(folder, **changes):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


@torch.inference_mode()
def test_default_backbone_equals_timm_by_name_and_as_a_bare_file(tmp_path):
    named = find_backbone()
    bare = find_backbone(shutil.copy(named.weights, tmp_path / "copy.safetensors"), named.sha256)
    images = torch.randn(1, 3, 224, 224)
    expected = (
        timm.create_model(DEFAULT_BACKBONE, pretrained=True, img_size=224).eval().forward_features(images)
    )
    for backbone in (named, bare):
        assert torch.equal(load_network(backbone).vit.forward_features(images), expected)


def test_spellings_of_a_timm_name_are_one_backbone():
    spellings = [
        f"timm/{DEFAULT_BACKBONE}",
        f"hf-hub:timm/{DEFAULT_BACKBONE}",
        DEFAULT_BACKBONE.split(".")[0],
    ]
    assert {find_backbone(name) for name in spellings} == {find_backbone()}
    assert find_backbone().name == DEFAULT_BACKBONE


def test_a_known_backbone_is_found_without_heavy_imports(tmp_path):
    tiny = find_backbone(write_tiny_vit(tmp_path / "tiny"))
    script = (
        "import sys; from fewsight.encoder.backbone import find_backbone;"
        f"print(find_backbone().sha256, find_backbone('tiny', '{tiny.sha256}').sha256,"
        "*{'torch', 'timm', 'huggingface_hub'} & sys.modules.keys())"
    )
    expected = [find_backbone().sha256, tiny.sha256]
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == expected


def test_network_is_ready_to_use_and_leaves_the_random_state_alone(tmp_path):
    folder = write_tiny_vit(tmp_path)
    before = torch.get_rng_state()
    network = load_network(find_backbone(folder), size=112)
    assert torch.equal(torch.get_rng_state(), before)
    assert not network.vit.training
    assert all(parameter.requires_grad for parameter in network.vit.parameters())
    assert network.vit.forward_features(torch.zeros(1, 3, 112, 112)).shape == (1, 1 + 2 + 4, 32)
    with pytest.raises(FewsightError, match="smaller than one"):
        load_network(find_backbone(folder), size=32)


def test_hash_follows_weights_and_settings_but_not_location(tmp_path):
    folder = write_tiny_vit(tmp_path / "a")
    first = find_backbone(folder)
    assert first.name == "a"
    assert find_backbone(shutil.copytree(folder, tmp_path / "b") / "model.safetensors").sha256 == first.sha256

    edit_config(folder, pretrained_cfg={"mean": [0.5] * 3})
    assert load_network(find_backbone(folder)).mean == (0.5, 0.5, 0.5)
    hashes = {first.sha256, find_backbone(folder).sha256}
    hashes |= {
        find_backbone(write_tiny_vit(folder, **change)).sha256 for change in ({"heads": 4}, {"seed": 1})
    }
    assert len(hashes) == 4


def test_a_bare_file_cannot_stand_in_for_a_model_with_other_statistics(tmp_path):
    folder = write_tiny_vit(tmp_path / "tiny", width=64, heads=1)
    bare = find_backbone(shutil.copy(folder / "model.safetensors", tmp_path / "bare.safetensors"))
    assert find_backbone(folder).sha256 == bare.sha256
    edit_config(folder, pretrained_cfg={"std": [0.5] * 3})
    assert find_backbone(folder).sha256 != bare.sha256


@pytest.mark.skipif(os.name == "nt", reason="there, ctime is the time of creation")
def test_changed_weights_are_refused_even_with_the_same_size_and_mtime(tmp_path):
    path = tmp_path / "mine.safetensors"
    save_file(random_vit(embed_dim=64, num_heads=1, depth=1).state_dict(), path)
    original, stat = find_backbone(path), path.stat()
    assert find_backbone("mine.safetensors", original.sha256) == original

    save_file(random_vit(seed=1, embed_dim=64, num_heads=1, depth=1).state_dict(), path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with pytest.raises(FewsightError, match=r"different weights.*--backbone FILE"):
        find_backbone("mine.safetensors", original.sha256)


def test_a_moved_backbone_must_be_named_once(tmp_path, hub):
    original = find_backbone(write_tiny_vit(tmp_path / "old" / "tiny"))
    (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(FewsightError, match=r"does not exist.*--backbone FILE"):
        find_backbone("tiny", original.sha256)
    moved = find_backbone(tmp_path / "new" / "tiny", original.sha256)
    assert find_backbone("tiny", original.sha256) == moved
    assert hub.requests == []


@pytest.mark.parametrize("damage", ["", "[]", '{"files": {}}'])
def test_a_damaged_record_is_made_again(tmp_path, empty_cache, damage):
    first = find_backbone(write_tiny_vit(tmp_path))
    (record,) = (empty_cache / "backbones").iterdir()
    record.write_text(damage)
    assert find_backbone(tmp_path) == first


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("vit_smal_patch14_dinov2.lvd142m", "Did you mean 'vit_small_patch14_dinov2.lvd142m'"),
        ("timm/vit_small_patch16_224.dinno", "Did you mean 'vit_small_patch16_224.dino'"),
        ("resnet18.a1_in1k", "not a plain ViT"),
        ("swin_tiny_patch4_window7_224", "not a plain ViT"),
        ("vit_small_patch16_dinov3.lvd1689m", "not a plain ViT"),
        ("vit_base_patch16_siglip_gap_224.webli", "not a plain ViT"),
        ("deit_tiny_distilled_patch16_224.fb_in1k", "not a plain ViT"),
        ("vit_base_patch16_clip_224.openai", "Use the backbone vit_base_patch16_clip_quickgelu_224.openai"),
        ("eva_large_patch14_196.in22k_ft_in1k", "no final norm"),
        ("vit_intern300m_patch14_448", "no final norm"),
        ("checkpoint.pth", "does not exist"),
        ("private/checkpoint.pth.tar", "does not exist"),
        ("served/typo", "does not exist"),
        ("./typo", "does not exist"),
        ("a/b/c", "does not exist"),
        ("C:\\models\\typo", "does not exist"),
        (".", "holds no model.safetensors"),
        ("", "empty"),
    ],
)
def test_bad_names_are_refused_without_asking_the_hub(hub, tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FewsightError, match=message):
        find_backbone(name)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("<html>", "Cannot read"),
        ("[]", "not a JSON object"),
        ("{}", "missing or invalid setting"),
        ('{"architecture": "vit_tiny_patch16_224", "model_args": {"num_heads": 5}}', "valid ViT"),
        ('{"architecture": "vit_tiny_patch16_224", "model_args": {"in_chans": 1}}', "not RGB"),
        ('{"architecture": "vit_tiny_patch16_224", "std": [0, 0, 0]}', "positive deviations"),
        ('{"architecture": "vit_tiny_patch16_224", "global_pool": "avg"}', "no final norm"),
        ('{"architecture": "vit_base_patch16_clip_224", "pretrained_cfg": {"tag": "openai"}}', "QuickGELU"),
        ('{"architecture": "vit_tiny_patch16_224"}', "do not fit|does not fit"),
    ],
)
def test_bad_configs_are_refused(tmp_path, config, message):
    (write_tiny_vit(tmp_path) / "config.json").write_text(config)
    with pytest.raises(FewsightError, match=message):
        load_network(find_backbone(tmp_path))


def test_download_is_announced_and_happens_once(hub, empty_cache, capsys):
    downloaded = find_backbone("hf-hub:someone/tiny")
    assert (downloaded.name, downloaded.sha256) == ("someone/tiny", find_backbone(hub.folder).sha256)
    output = capsys.readouterr()
    assert "Downloading someone/tiny" in output.err
    assert output.out == ""

    hub.requests.clear()
    shutil.rmtree(empty_cache / "backbones")
    assert find_backbone("someone/tiny") == downloaded
    assert hub.requests == []


@pytest.mark.parametrize("filename", ["model.safetensors", "config.json"])
def test_a_web_page_in_place_of_a_file_is_not_kept(hub, filename):
    hub.replaced_by_page.add(f"someone/tiny/{filename}")
    with pytest.raises(FewsightError, match="checksum"):
        find_backbone("someone/tiny")
    assert not any(path.is_file() and b"<html>" in path.read_bytes() for path in hub.cache.rglob("*"))
    hub.replaced_by_page.clear()
    assert find_backbone("someone/tiny").sha256 == find_backbone(hub.folder).sha256


def test_a_sign_in_page_in_place_of_the_hub_is_reported(hub):
    hub.is_sign_in_page = True
    with pytest.raises(FewsightError, match="something other than the hub"):
        find_backbone(DEFAULT_BACKBONE)


def test_damage_in_the_hub_cache_is_repaired(hub):
    first = find_backbone("someone/tiny")
    if not first.weights.is_symlink():
        pytest.skip("without links, the cache keeps no checksums")
    first.weights.resolve().chmod(0o644)
    first.weights.write_bytes(b"damaged")
    assert find_backbone("someone/tiny") == first


def test_other_models_on_the_hub_are_refused_before_their_weights(hub):
    hub.files["someone/tiny/config.json"] = b'{"model_type": "swin"}'
    with pytest.raises(FewsightError, match="not a plain ViT"):
        find_backbone("someone/tiny")
    assert all(request.endswith("config.json") for request in hub.requests)


def test_missing_repositories_and_weights_are_named(hub):
    with pytest.raises(FewsightError, match="'someone/else' is not a file, a folder or a hub repository"):
        find_backbone("someone/else")
    del hub.files["someone/tiny/model.safetensors"]
    with pytest.raises(FewsightError, match=r"has no model\.safetensors"):
        find_backbone("someone/tiny")


def test_no_network_is_reported_without_retries(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("waited to retry"))
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        point_hub_at(not_listening.getsockname()[1], monkeypatch)
        with pytest.raises(BackboneUnavailable, match=f"{DEFAULT_BACKBONE} is not cached.*--backbone FILE"):
            find_backbone()


def test_the_default_weights_are_asked_for_by_commit(hub):
    with pytest.raises(BackboneUnavailable):
        find_backbone()
    assert re.search(r"/resolve/[0-9a-f]{40}/model.safetensors", hub.requests[0])


def test_pinned_weights_in_the_cache_serve_wherever_the_branch_has_moved(hub):
    assert download_size(DEFAULT_BACKBONE) == 88_245_200
    cached = hub.cache / f"models--timm--{DEFAULT_BACKBONE}"
    pinned = PINS[f"timm/{DEFAULT_BACKBONE}"].revision
    for revision in (pinned, "b" * 40):
        shutil.copytree(hub.folder, cached / "snapshots" / revision)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text("b" * 40)
    assert find_backbone().weights.parent.name == pinned
    assert download_size(DEFAULT_BACKBONE) == 0
    assert hub.requests == []


@pytest.mark.parametrize("variable", ["HF_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME"])
def test_download_size_looks_where_the_library_does_without_importing_it(tmp_path, variable):
    script = """
import sys
from fewsight.encoder.hub import _hub_cache, download_size
print(download_size("google/siglip2-base-patch16-224") // 10**6)
print(*{"torch", "huggingface_hub"} & set(sys.modules))
ours = _hub_cache()
from huggingface_hub.constants import HF_HUB_CACHE
print(ours == type(ours)(HF_HUB_CACHE))
"""
    others = {
        name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGINGFACE_"))
    }
    printed = subprocess.check_output([sys.executable, "-c", script], env=others | {variable: str(tmp_path)})
    assert printed.split() == [b"1535", b"True"]


def test_missing_pinned_weights_are_noticed_offline_without_importing_torch(tmp_path):
    name = "google/siglip2-base-patch16-224"
    snapshot = tmp_path / f"models--{name.replace('/', '--')}" / "snapshots" / PINS[name].revision
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text('{"model_type": "siglip"}')  # left by an interrupted download
    script = f"""
import sys
from fewsight.encoder.hub import BackboneUnavailable, hub_files
try:
    hub_files({name!r}, allow_flawed=False)
except BackboneUnavailable:
    print("torch" in sys.modules)
"""
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=offline).split() == [b"False"]
