"""The base class of data that is stored as JSON."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A frozen model that rejects unknown fields, so that a corrupt file is detected."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
