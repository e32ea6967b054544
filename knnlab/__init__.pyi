from . import testing as testing
from .arrays import Array as Array
from .errors import PluginError as PluginError
from .errors import UserError as UserError
from .io.header import cell_kind as cell_kind
from .io.table import Cells as Cells
from .lookup import load as load
from .model.explain import Explanation as Explanation
from .model.model import Model as Model
from .notices import notice as notice
from .pipeline.near import Near as Near
from .plugins.discovery import hookimpl as hookimpl
from .plugins.registry import Registry as Registry
from .plugins.scaled import Scaled as Scaled
from .plugins.selected import Selected as Selected
from .runner import run as run
from .search.column_sum import column_sum as column_sum
from .search.machine.compiled import compiled as compiled
from .search.machine.threads import spread as spread
from .search.nearest import nearest as nearest
from .search.project import project as project
from .study.result import Study as Study
from .text import encoding_of as encoding_of
from .tune.result import Candidate as Candidate
from .tune.result import Result as Result

__version__: str
