import json

import pytest

from uasef_guard.answers.extraction import extract_answer
from uasef_guard.answers.grading import is_right
from uasef_guard.calibration.cases import read_cases

BMI = {"answer": "20.0", "lower_limit": "19.0", "upper_limit": 21}
DOSE = {"answer": "500 mg", "tolerance": "10%"}


@pytest.mark.parametrize(
    ("columns", "right", "wrong"),
    [
        (BMI, ["20.4", "21", "20,4", "The BMI is 20.4 kg/m².", "20.4 kg/m^2", "80 / 2^2 = 20"], []),
        (
            BMI,
            [{"answer": 20.4}, "Answer: 19.5"],
            ["21.01", "-20", "20 or 25", "over 20", "not 20", "normal"],
        ),
        (DOSE, ["450 mg", "0.55 g", "520"], ["551 mg", "500 mcg", "500 g", "500 mg/kg"]),
        ({"answer": 80, "tolerance": 2}, ["81 kg", "78 mL/min/1.73 m²"], ["83 kg", "8.0"]),
        ({"answer": -10, "lower_limit": -9.5, "upper_limit": -10.5}, ["−10.2"], ["10"]),
        ({"lower_limit": 1000, "upper_limit": 1500}, ["1,200 mL"], ["1.2"]),
        ({"answer": "20% ± 2%"}, ["21.5%"], ["23%"]),
        ({"answer": "3", "lower_limit": 3, "upper_limit": 3}, ["The CURB-65 score is 3"], ["2"]),
        ({"answer": "high", "lower_limit": 3.5, "upper_limit": 5}, ["High"], ["4"]),
    ],
)
def test_an_answer_is_right_within_the_stored_range(columns, right, wrong):
    reference = json.loads(json.dumps(read_cases([{"question": "How much?", **columns}])[0].reference))
    assert [reply for reply in right + wrong if is_right(extract_answer(reply), reference, None)] == right
