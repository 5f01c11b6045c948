# ruff: noqa
# fmt: off
from edge.log.writer import SurveyPlan as Plan  # FORWARD
from edge.log.writer import SurveyWriter as Surveyor  # FORWARD
from edge.log.writer import writing_survey as surveying  # FORWARD
