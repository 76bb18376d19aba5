"""The pages. All of them work without a script, which adds only the keyboard shortcuts."""

import json
import re
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from uasef_guard.calibration.tiers import RiskPolicy
from uasef_guard.core.errors import AlreadyResolved, InvalidInput
from uasef_guard.guard import reviewing
from uasef_guard.review import listing
from uasef_guard.review.listing import Filters
from uasef_guard.review.overview import overview_of
from uasef_guard.review.queue import ReviewQueue
from uasef_guard.review.reviewers import SESSION_SECONDS, end_session, start_session
from uasef_guard.review.store import check_open
from uasef_guard.review.tickets import AlreadyClaimed
from uasef_guard.review.web.access import Form, Queue, cookie_name, session_of, signed_in, status_of
from uasef_guard.review.web.rendering import render

PAGE = 50
_NOTICES = {"resolved": "The ticket is resolved.", "none": "No free ticket matches."}
_OWN_PAGE = re.compile(r"/(?:overview|tickets/\w+)?")

public, router = APIRouter(), APIRouter(dependencies=[Depends(signed_in)])
Reviewer = Annotated[str, Depends(signed_in)]


def failure(request: Request, status: int, message: str) -> Response:
    own = _OWN_PAGE.match(request.url.path)
    template = "sign_in" if status == 401 else "base"
    return render(request, template, status, message, back=own[0] if own else "/")


def _filters(request: Request) -> dict[str, str]:
    """Read the filters. They are passed from page to page, so that "Take the next" respects them."""
    return {name: value for name in Filters.model_fields if (value := request.query_params.get(name))}


def _to(request: Request, path: str, **query: str) -> Response:
    return RedirectResponse(f"{quote(path)}?{urlencode(_filters(request) | query)}".rstrip("?"), 303)


@public.post("/sign-in")
def sign_in(request: Request, queue: Queue, form: Form) -> Response:
    back = form["back"] if _OWN_PAGE.fullmatch(form.get("back", "")) else "/"
    if (session := start_session(queue.database, form.get("token", ""))) is None:
        return render(request, "sign_in", 401, "That token is unknown, or has been revoked.", back=back)
    response, is_secure = _to(request, back), request.url.scheme == "https"
    response.set_cookie(
        cookie_name(request), session, SESSION_SECONDS, secure=is_secure, httponly=True, samesite="strict"
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request, queue: Queue) -> Response:
    end_session(queue.database, session_of(request))
    response = _to(request, "/")
    response.delete_cookie(cookie_name(request))
    return response


@router.get("/")
def list_tickets(request: Request, queue: Queue, after: str | None = None, notice: str = "") -> Response:
    filters, calibration = Filters.of(_filters(request)), request.app.state.calibration
    rows = listing.page(queue.outbox.for_listing(), filters, PAGE + 1, after, brief=True)
    tiers = (calibration.policy if calibration else RiskPolicy()).tiers
    return render(
        request,
        "list",
        rows=[(row, json.loads(row.preview or '"(purged)"')) for row in rows[:PAGE]],
        filters=filters,
        query=_filters(request),
        tiers=dict.fromkeys(filter(None, [*tiers, filters.tier, *(row.tier for row in rows)])),
        after=after,
        following=rows[PAGE - 1].id if len(rows) > PAGE else None,
        notice=_NOTICES.get(notice),
    )


@router.post("/next")
def take_next(request: Request, queue: Queue, reviewer: Reviewer) -> Response:
    filters: dict[str, Any] = _filters(request)
    ticket = queue.claim(reviewer, **filters)
    return _to(request, f"/tickets/{ticket.id}") if ticket else _to(request, "/", notice="none")


@router.get("/tickets/{ticket_id}")
def show_ticket(request: Request, ticket_id: str, queue: Queue) -> Response:
    return _ticket_page(request, ticket_id, queue)


def _ticket_page(
    request: Request, ticket_id: str, queue: ReviewQueue, error: Exception | None = None
) -> Response:
    ticket = queue.get(ticket_id)
    return render(
        request,
        "ticket",
        status_of(error) if error else 200,
        f"Nothing was saved. {error}" if error else "",
        ticket=ticket,
        actions=[] if ticket.purged else reviewing.actions_of(ticket.decision),
        history=queue.history(ticket_id),
        query=_filters(request),
    )


@router.post("/tickets/{ticket_id}")
def change_ticket(request: Request, ticket_id: str, queue: Queue, reviewer: Reviewer, form: Form) -> Response:
    try:
        if form.get("do") == "claim":
            queue.claim(reviewer, ticket_id)
            # Not redirected, so that what has been typed stays.
            return _ticket_page(request, ticket_id, queue)
        if form.get("do") == "release":
            queue.release(ticket_id, reviewer=reviewer)
            return _to(request, "/")
        _resolve(queue, ticket_id, reviewer, form)
    except (AlreadyResolved, AlreadyClaimed, InvalidInput) as error:
        return _ticket_page(request, ticket_id, queue, error)
    return _to(request, "/", notice="resolved")


def _resolve(queue: ReviewQueue, ticket_id: str, reviewer: str, form: dict[str, str]) -> None:
    check_open(ticket := queue.get(ticket_id))
    note, verdicts = form.get("note", "").strip() or None, []
    for at, action in enumerate(reviewing.actions_of(ticket.decision)):
        verb = form.get(f"verb-{at}", "")
        verdicts.append(reviewing.verdict_on(action, verb, form.get(f"{verb}-{at}"), note))
    is_approved = all(verdict["type"] == "approve" for verdict in verdicts)
    is_fine = is_approved or form.get("label") == "fine"
    hazard = None if is_fine else form.get("label", "").removeprefix("hazard:") or None
    ruling = {"decisions": verdicts}
    queue.resolve(ticket_id, ruling, reviewer=reviewer, note=note, needs_human=not is_fine, hazard=hazard)


@router.get("/overview")
def show_overview(request: Request, queue: Queue) -> Response:
    overview = overview_of(queue.outbox.for_listing(), request.app.state.calibration)
    return render(request, "overview", overview=overview)
