"""With the real model, which is fetched from the Hugging Face Hub once."""

import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from msgspec.structs import replace

from nextclick.catalog.rows import read_catalog
from nextclick.events.settings import InputSettings

MODEL = "Xenova/all-MiniLM-L6-v2"
ROWS = """\
{"item_id": "sofa", "title": "Sofa", "price": 300, "size": "L", "tags": ["soft"]}
{"item_id": "couch", "title": "Couch", "size": 2, "tags": "soft", "published_at": "2024-03-14"}
{"item_id": "drill", "title": "Cordless drill", "description": "With two batteries", "available": false}
{"item_id": "nameless", "embedding": [1, 2]}
"""


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("nextclick.catalog.embedding.user_cache_path", lambda _: tmp_path / "cache")
    (tmp_path / "rows.jsonl").write_text(ROWS)


@pytest.mark.parametrize("out", ["out.parquet", "out.jsonl"])
def test_embed_writes_the_catalog_with_vectors_of_its_meaning(run, out):
    assert run(f"embed rows.jsonl --out {out}")[0] == 0
    *rows, nameless = read_catalog(out)
    sofa, couch, drill = vectors = np.array([row.embedding for row in rows])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=0.01)
    assert sofa @ couch > 0.7 > 0.3 > sofa @ drill
    assert nameless.embedding is None
    for written, given in zip(rows, read_catalog("rows.jsonl"), strict=False):
        assert replace(written, embedding=None, attributes={}) == replace(given, attributes={})
        assert written.attributes.keys() == given.attributes.keys()


def test_only_rows_whose_text_changed_are_computed_again(run, monkeypatch):
    monkeypatch.setenv("NEXTCLICK_INPUT_EMBEDDING_MODEL", MODEL)
    _, first, said = run("dry-run --catalog rows.jsonl")
    assert "Computed 3 new" in said
    Path("rows.jsonl").write_text(ROWS.replace("300", "250").replace("two", "three"))
    _, second, said = run("dry-run --catalog rows.jsonl")
    assert "Computed 1 new" in said
    assert first.replace("300.0", "250.0", 1).splitlines()[:2] == second.splitlines()[:2]


def test_a_model_in_a_folder(run, tmp_path):
    Path("model").mkdir()
    assert "lacks tokenizer.json" in run("embed rows.jsonl --out out.jsonl --model model")[2]
    shutil.copy(huggingface_hub.hf_hub_download(MODEL, "tokenizer.json"), "model")
    Path("model/model.onnx").write_text("damaged")
    assert "Cannot load the model" in run("embed rows.jsonl --out out.jsonl --model model")[2]
    assert "is no folder" in run("embed rows.jsonl --out out.jsonl --model ./absent/folder")[2]
    assert not Path("out.jsonl").exists()
    shutil.copy(huggingface_hub.hf_hub_download(MODEL, "onnx/model.onnx"), "model")
    assert len(next(read_catalog("rows.jsonl", InputSettings(embedding_model="model"))).embedding) == 384


def test_without_the_extra_only_computing_embeddings_fails(tmp_path):
    program = """
import sys
sys.modules.update(dict.fromkeys(["onnxruntime", "tokenizers", "huggingface_hub"]))
from nextclick.catalog.rows import read_catalog
from nextclick.cli.app import main
assert len(list(read_catalog("rows.jsonl"))) == 4
main()
"""
    command = [sys.executable, "-c", program, "embed", "rows.jsonl", "--out", "out.jsonl"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.startswith("nextclick: ") and "pip install 'nextclick[embeddings]'" in done.stderr
