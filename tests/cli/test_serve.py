import http.client
import json
import socket
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.command import run, serving
from tests.support.stores import CHATML, add_to_ollama, add_with_companions, blob_of, download
from tests.support.tiny_models import write_safetensors, write_shards

pytestmark = pytest.mark.usefixtures("site")


def get(url, path, **headers):
    """http.client sends the path exactly as it is written."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read()


def test_it_serves_the_given_models_with_their_companions_and_nothing_else(tmp_path, tiny):
    shards = write_shards(tmp_path / "m-00001-of-00002.gguf", 2)
    write_safetensors(tmp_path / "c.safetensors", {})
    for name in ("config.json", "secret.txt"):
        (tmp_path / name).write_text("{}")
    with serving(shards[0], tmp_path / "c.safetensors") as url:
        assert url.startswith("http://127.0.0.1:")
        assert get(url, f"/models/1/{shards[1].name}", Range="bytes=4-99") == (206, shards[1].read_bytes()[4:100])
        assert get(url, "/models/2/config.json") == (200, b"{}")
        assert b"<title>ggufscope" in get(url, "/")[1]
        for path in [
            "/models/1/", "/models/1/tiny.gguf", "/models/1/secret.txt", "/models/0/config.json", "/models/3/x",
            f"/models/1/../{tmp_path.name}/secret.txt", f"/models/1/{tmp_path}/secret.txt", "/../../README.md",
            "/%2e%2e/%2e%2e/README.md",
        ]:  # fmt: skip
            assert get(url, path)[0] == 404, path


def test_a_folder_shares_only_its_models(tmp_path, tiny):
    (tmp_path / "secret.txt").write_text("x")
    with serving(tmp_path) as url:
        assert get(url, "/models/1/tiny.gguf")[0] == 200
        assert get(url, "/models/1/secret.txt")[0] == 404
        assert b"secret" not in get(url, "/models/1/")[1]


@pytest.mark.parametrize("given", ["", "model.safetensors.index.json", "a.safetensors"])
def test_an_index_or_a_link_shares_nothing_but_weights(tmp_path, given):
    folder = tmp_path / "model"
    (folder / ".docker").mkdir(parents=True)
    write_safetensors(folder / "a.safetensors", {})
    write_safetensors(tmp_path / "blob", {})
    for path in (folder / "notes.txt", folder / ".docker" / "config.json", tmp_path / "key"):
        path.write_text("secret")
    (folder / "cached.safetensors").symlink_to(tmp_path / "blob")
    (folder / "key.safetensors").symlink_to(tmp_path / "key")
    (folder / "empty.safetensors").touch()
    statuses = dict.fromkeys(["a.safetensors", "cached.safetensors", "empty.safetensors"], 200)
    statuses |= dict.fromkeys(["notes.txt", ".docker/config.json", "key.safetensors"], 404)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {name: name for name in statuses}}))
    with serving(folder / given) as url:
        assert {name: get(url, f"/models/1/{name}")[0] for name in statuses} == statuses
        assert b"notes" not in get(url, "/models/1/")[1]


def test_another_host_name_is_refused(tiny):
    with serving(tiny) as url:
        assert get(url, "/models/1/tiny.gguf", Host="evil.example")[0] == 400
        assert get(url, "/models/1/tiny.gguf", Host="localhost:9000")[0] == 200


def test_a_busy_port_gives_way_to_the_next_free_one():
    with socket.create_server(("127.0.0.1", 0)) as busy, serving(port=busy.getsockname()[1]) as url:
        assert 0 < urlsplit(url).port - busy.getsockname()[1] < 100


def test_a_missing_file_or_one_that_is_no_model_is_refused(cases):
    assert "There is no file" in run("serve", cases / "none.gguf", "--no-browser", status=2).stderr
    assert "LFS" in run("serve", cases / "pointer.gguf", "--no-browser", status=2).stderr


def test_without_a_model_it_offers_the_stored_ones_and_serves_only_their_files(stores, tiny, tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    add_to_ollama(stores.ollama, "m/latest", model=tiny, template=CHATML, system="linked", license="MIT")
    (linked := blob_of(stores.ollama, "linked")).unlink()
    linked.symlink_to(secret)
    (stores.ollama.parent / "id_ed25519").write_text("secret")
    (folder := stores.lm_studio / "models/o/r").mkdir(parents=True)
    write_safetensors(folder / "model.safetensors", {})
    (folder / "config.json").write_text("{}")
    (folder / "notes.txt").write_text("secret")
    (folder / "tokenizer.json").symlink_to(secret)
    with serving() as url:
        offered = json.loads(get(url, "/models/")[1])["models"]
        assert [(each["store"], each["title"]) for each in offered] == [
            ("Ollama", "m:latest"),
            ("LM Studio", "o/r/model.safetensors"),
        ]
        manifest, weights = (each["link"].removeprefix(".") for each in offered)
        store, beside = manifest.partition("manifests/")[0], weights.removesuffix("model.safetensors")
        blobs = [f"{store}blobs/{blob_of(stores.ollama, each).name}" for each in (tiny, CHATML, "linked", "MIT")]
        for path in [manifest, weights, f"{beside}config.json", *blobs[:2]]:
            assert get(url, path)[0] == 200, path
        for path in [
            store,
            beside,
            f"{store}../id_ed25519",
            f"{beside}notes.txt",
            f"{beside}tokenizer.json",
            *blobs[2:],
        ]:
            assert get(url, path)[0] == 404, path
        assert get(url, "/models/?name=ollama:M") == (200, f".{manifest}".encode())
        assert get(url, f"/models/?name={tiny}")[0] == 404
        assert get(url, "/models/", Host="evil.example")[0] == 400
    with serving() as url:
        assert get(url, manifest)[0] == 200  # an address outlasts the server


def test_named_models_are_served_from_their_stores_and_no_others_are(hub, stores, tiny):
    add_with_companions(stores.ollama, "m/latest", tiny)
    other = add_to_ollama(stores.ollama, "other/latest", model=tiny).relative_to(stores.ollama)
    hub.add("o/r", tiny)
    download(hub, stores.hub, "o/r", tiny.name)
    with serving("ollama:m", "o/r@c0ffee0/tiny.gguf") as url:
        *of_ollama, cached = parse_qs(urlsplit(url).fragment)["model"]
        assert [link.rpartition("/")[2] for link in of_ollama] == ["latest", "latest%2Bprojector", "latest%2Badapter"]
        assert get(url, cached.removeprefix(".")) == (200, tiny.read_bytes())
        assert get(url, "/models/")[0] == get(url, f"/models/1/{other}")[0] == 404
