"""The lines with which a sweep ends."""

from searchtrace.deploy.hosts import deploy
from searchtrace.deploy.steps import NEEDS, as_lines
from searchtrace.predict.candidates import Candidate


def deploy_lines(winner: Candidate) -> list[str]:
    found = deploy(*winner)
    return ["", f"# To deploy {winner.rule_title}: {NEEDS[found.need]}.", *as_lines(found)]
