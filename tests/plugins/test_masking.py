import numpy as np
import pytest
from harness import table, write

import knnlab
from knnlab.plugins.masking import MASK, masked

PLUGINS = """
import pandas
from pydantic import SecretStr

def vault(path, *, password: str, url: str, storage: dict, sesame: SecretStr):
    assert (password, sesame.get_secret_value()) == ("hunter1", "hunter4")
    assert "hunter2" in url and storage["secret"] == "hunter3"
    return pandas.read_csv(path)

def remote(train, *, api_key: str, scale: float = 1):
    assert api_key == "hunter5"
    if scale == 3:
        raise ConnectionError(f"the key {api_key} was refused")
    return lambda column: column * scale

def knnlab_register(registry):
    registry.loader(vault)
    registry.encoder(remote, accepts="numeric")
"""
SPEC = """
plugins: [mine.py]
data:
  path: t.csv
  target: y
  loader:
    vault:
      password: hunter1
      url: postgresql://me:hunter2@db/sales
      storage: {region: eu, secret: hunter3}
      sesame: hunter4
encode:
  numeric: {remote: {api_key: hunter5, scale: [1, 2, 3]}}
k: 1
"""


@pytest.fixture
def spec(tmp_path):
    table(range(20), np.arange(20) / 4).to_csv(tmp_path / "t.csv", index=False)
    write(tmp_path / "mine.py", PLUGINS.replace("hunter", 'hun" "ter'))
    return write(tmp_path / "exp.yaml", SPEC)


def test_nothing_stored_or_logged_holds_a_secret(spec, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    result = knnlab.run(spec, output=out / "run", tracking_uri=f"sqlite:///{out}/mlflow.db")
    assert result.best.config["encode.numeric"] == f"remote(api_key={MASK}, scale=1)"
    assert result.model.predict(tmp_path / "t.csv")[4] == 1
    assert f"the key {MASK} was refused" in str(result.errors)
    files = [path for path in out.rglob("*") if path.is_file()]
    assert {"spec.yaml", "knnlab.json", "report.html", "mlflow.db"} <= {f.name for f in files}
    assert [path for path in files if b"hunter" in path.read_bytes()] == []
    assert "region: eu" in (out / "run" / "spec.yaml").read_text()


def test_a_saved_model_takes_its_secrets_from_the_environment(spec, tmp_path, monkeypatch):
    knnlab.run(spec, track=False).model.save(tmp_path / "model")
    with pytest.raises(knnlab.UserError, match="environment variable KNNLAB_REMOTE_API_KEY"):
        knnlab.load(tmp_path / "model")
    monkeypatch.setenv("KNNLAB_REMOTE_API_KEY", "hunter5")
    model = knnlab.load(tmp_path / "model")
    assert model.predict({"x0": 4}) == [1]  # only files need the loader
    with pytest.raises(knnlab.UserError, match="KNNLAB_VAULT_PASSWORD"):
        model.predict(tmp_path / "t.csv")
    secrets = {"PASSWORD": "hunter1", "URL": "x://me:hunter2@db", "SESAME": "hunter4"}
    for name, value in (secrets | {"STORAGE": '{"secret": "hunter3"}'}).items():
        monkeypatch.setenv(f"KNNLAB_VAULT_{name}", value)
    assert knnlab.load(tmp_path / "model").predict(tmp_path / "t.csv")[4] == 1


def test_a_password_in_the_tables_address_is_not_stored(tmp_path):
    code = "def sql(path): return {'x': range(20), 'y': [n / 4 for n in range(20)]}\n"
    plugin = write(
        tmp_path / "sql.py", code + "def knnlab_register(registry): registry.loader(sql)"
    )
    data = {"loader": "sql", "path": "postgresql://me:hunter2@db/sales", "target": "y"}
    out = tmp_path / "out"
    knnlab.run({"plugins": plugin, "data": data}, output=out, tracking_uri=f"sqlite:///{out}/m.db")
    assert [p for p in out.rglob("*") if p.is_file() and b"hunter" in p.read_bytes()] == []


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("dbPassword", 1234, MASK),
        ("hf_token", "abc", MASK),
        ("aws_secret_access_key", "abc", MASK),
        ("headers", {"Authorization": "Bearer abc"}, {"Authorization": MASK}),
        ("url", "https://host/t?api_key=abc&n=5", f"https://host/t?api_key={MASK}&n=5"),
        ("dsn", "Server=a;Pwd=abc;", f"Server=a;Pwd={MASK};"),
        ("urls", ["x://me:p@ss@host/db"], [f"x://me:{MASK}@host/db"]),
    ],
)
def test_secrets_are_known_by_name_and_inside_addresses(name, value, shown):
    assert masked(name, value) == shown


@pytest.mark.parametrize(
    "name", ["max_tokens", "pad_token", "token_pattern", "key", "sort_key", "author", "secret_file"]
)
def test_other_options_are_shown(name):
    assert masked(name, "abc") == "abc"
