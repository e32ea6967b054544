"""The addresses of one experiment's pages in MLflow's UI, from the `#` on."""

from contextlib import suppress
from urllib.parse import urlencode

from mlflow.entities import Experiment, Run

from knnlab.tracking import internals
from knnlab.tracking.failures import StoreError
from knnlab.tracking.store import Store


class Links:
    def __init__(self, store: Store, experiment: Experiment) -> None:
        self._store, self._id = store, experiment.experiment_id
        self._version = None  # of a server's MLflow
        self._workspace = {}  # as a query, if the server has workspaces
        if store.address.is_server:
            self._version = internals.server_version(store.address)
            if name := getattr(experiment, "workspace", None):
                with suppress(StoreError), store.working(MLFLOW_HTTP_REQUEST_MAX_RETRIES="0"):
                    self._workspace = {"workspace": store.client.get_workspace(name).name}

    def view(self, key: str, **more: str) -> str:
        """The page of a saved view."""
        if self._version and self._version < (3, 2):  # whose runs have no tab of their own
            return self._page("", viewStateShareKey=key, **more)
        if self._version and self._version < (3, 6):  # which may fail to find a view
            experiment = self._store.client.get_experiment(self._id)
            return self._page("/runs", **internals.view_as_query(experiment, key), **more)
        return self._page("/runs", workflowType="machine_learning", viewStateShareKey=key, **more)

    def file(self, run: Run, path: str) -> str:
        return self._page(f"/runs/{run.info.run_id}/artifacts/{path}")

    def _page(self, path: str, **query: str) -> str:
        page = f"#/experiments/{self._id}{path}?{urlencode(query | self._workspace)}"
        return page.removesuffix("?")
