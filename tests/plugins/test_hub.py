"""Weights from the Hugging Face hub: once cached, they need no server."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import timm
import torch
from safetensors.torch import save_file

from relightlab_losses import perceptual
from relightlab_timm.backbones import create_backbone


class Refusing(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked += [self.path] if "timm" in self.path else []
        self.send_error(403)

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache, and a server that refuses everything and notes who asks for a model."""
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr(
            "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE",
            address + "/{repo_id}/resolve/{revision}/{filename}",
        )
        yield server
        server.shutdown()


def store(cache, name, commit, weights):
    """As the hub's client does, with the branch `main` at this commit."""
    folder = cache / f"models--timm--{name}"
    (folder / "snapshots" / commit).mkdir(parents=True)
    save_file(weights, folder / "snapshots" / commit / "model.safetensors")
    (folder / "refs").mkdir(exist_ok=True)
    (folder / "refs" / "main").write_text(commit)


def test_lpips_takes_its_pinned_weights_from_the_cache(hub, tmp_path):
    trunk = {
        f"features.{key}": value for key, value in timm.create_model("vgg16").features.state_dict().items()
    }
    store(tmp_path, "vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", trunk)
    store(tmp_path, "vgg16.tv_in1k", "1" * 40, {key: value + 1 for key, value in trunk.items()})
    network = perceptual._load_lpips.__wrapped__(None)
    assert torch.equal(network.net.slice1[0].weight, trunk["features.0.weight"]) and not hub.asked


@pytest.mark.parametrize(
    ("name", "commits"),
    [
        ("resnet18.a1_in1k", ["491b427b45c94c7fb0e78b5474cc919aff584bbf", "1" * 40]),
        ("resnet10t.c3_in1k", ["2" * 40]),
    ],
)
def test_a_backbone_takes_its_pinned_or_else_its_cached_weights(hub, tmp_path, name, commits):
    weights = timm.create_model(name).state_dict()
    for shift, commit in enumerate(commits):
        store(tmp_path, name, commit, {key: value + shift for key, value in weights.items()})
    loaded = create_backbone(name, pretrained=True).state_dict()
    assert all(torch.equal(value, weights[key]) for key, value in loaded.items()) and not hub.asked
