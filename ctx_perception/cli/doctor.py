"""`ctx-perception doctor`."""

from typing import Annotated

import typer

from ctx_perception.cli.results import AsJson, print_json, print_text
from ctx_perception.models.catalog import DEFAULT_DETECTOR


def doctor(
    detector: Annotated[str, typer.Option(help="The detector to look for.")] = DEFAULT_DETECTOR,
    model: Annotated[
        str | None, typer.Option(help="The context model to look for. Default: the detector's own.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the install, and give the remedy for each problem. It downloads nothing.

    A warning means that an optional part is missing or slow. Only an error gives exit status 1.
    """
    from ctx_perception.jobs.doctor import run_checks

    findings = run_checks(detector, model)
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for finding in findings:
            print_text(f"{finding.level:8}{finding.subject:15}{finding.detail}")
            if finding.remedy:
                print_text(f"{'':23}{finding.remedy}")
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(1)
