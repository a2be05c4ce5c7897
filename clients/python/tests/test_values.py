import pydantic
import pytest
from lidgate._values import to_json


class Mail(pydantic.BaseModel):
    to: str


class Masked(pydantic.BaseModel):
    to: pydantic.SecretStr


class Excluded(pydantic.BaseModel):
    bcc: str = pydantic.Field(exclude=True)


class Batch(pydantic.BaseModel):
    mails: list[Mail | Masked]


def test_a_model_that_hides_a_field_from_the_gate_is_refused():
    assert to_json(Batch(mails=[Mail(to="kim")])) == {"mails": [{"to": "kim"}]}
    for hiding in (Masked(to="kim"), Excluded(bcc="kim"), Batch(mails=[Masked(to="kim")])):
        with pytest.raises(TypeError, match="would not see"):
            to_json(hiding)
