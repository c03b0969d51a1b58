"""Horizon on the cloud of real processes. The tests tell one story, so they run in order."""

import datetime
import re
from types import SimpleNamespace

import pytest
from selenium.webdriver.common.keys import Keys

from tests.dashboard.browser import PANELS, URL
from tests.testbed.client import until
from tests.testbed.processes import api, ledger, processes

HTML = '<img src=x onerror="window.hacked=1"> {{7*7}} & "é"'
ANGULAR = "{$ 6*7 $}"
SUBMIT = ".modal [type=submit]"
POLICY = {
    "groups": {
        "science": {},
        "physics": {"parent": "science", "projects": ["physics"]},
        "biology": {"parent": "science", "projects": ["biology"]},
        "chemistry": {"projects": ["chemistry", "alchemy"]},
    },
    "pools": {
        "default": {
            "time_limit": {"default": "2h", "max": "7d"},
            "price": {"VCPU": 1},
            "groups": {
                "physics": {"may_book": {"resources": {"VCPU": 32}, "hours": 100, "ahead": "90d"}}
            },
        }
    },
    "credits": {
        "groups": {"physics": {"budget": {"amount": 5000, "charge": "hour"}, "in_use": 64}}
    },
}


@pytest.fixture(scope="module")
def story():
    yield SimpleNamespace()
    admin = api.nova("admin")
    for query in ("vm_state=building", ""):
        for server in admin.list_all(query, detail=False):
            admin.delete(server["id"])
    ledger.publish()


def tour(browser, name, panels=PANELS):
    texts = {}
    for panel in panels:
        browser.open(panel)
        browser.screenshot(f"{name}-{panel}")
        texts[panel] = browser.text
        assert "does not answer" not in texts[panel]
        assert not re.search(r"[0-9a-f]{32}|[0-9a-f]{8}-[0-9a-f]{4}-", texts[panel]), panel
    return texts


def act(browser, server, action):
    """By keyboard, through the row's menu unless the action is its first."""
    button = f"[value=queue__{action}__{server}]"
    if browser.driver.find_elements("css selector", f".dropdown-menu {button}"):
        browser.tab_to(f"tr[data-object-id='{server}'] .dropdown-toggle")
        browser.press(Keys.ENTER)
    if action == "cancel":
        browser.open_dialog(button)
        browser.screenshot("cancel")
        button = ".modal .btn-danger"
    browser.enter(button)
    return browser.message


def test_an_empty_cloud_says_so(browser, story):
    texts = tour(browser.log_in("physics"), "empty")
    assert "No server is waiting." in texts["queue"]
    assert "No server has a time limit." in texts["servers"]
    assert "No cap or budget applies." in texts["credits"]
    fits = {row["Flavor"]: row["Fit Now"] for row in browser.open("flavors")}
    assert [fits[name] for name in ("c8", "c16", "annex16", "a100")] == ["6", "3", "1", "2"]
    texts = tour(browser.log_in("admin"), "empty-admin", (*PANELS, "warnings"))
    assert "There are no warnings." in texts["warnings"]


def test_a_server_launched_on_a_full_cloud_has_a_place_and_an_estimate(browser, story):
    ledger.publish(**POLICY)
    chemistry = api.nova("chemistry")
    story.full = chemistry.create_many("c16", 3, name="folding")
    for server in story.full:
        chemistry.wait_for(server, "ACTIVE")
    browser.log_in("physics").launch(HTML, "c8", time_limit="5h")
    (row,) = browser.reload_until(
        "queue", lambda rows: rows and rows[0]["Expected Start"].startswith("in ") and rows
    )
    assert (row["Server"], row["Position"].split()) == (HTML, ["1", "in", "default"])
    assert re.match(r"in (1h 5\dm|2h \d+m)", row["Expected Start"])
    assert row["Reason"].startswith("capacity: ")
    assert "gives up in 23h 5" in row["Waited"]
    story.server = browser.find("tbody tr").get_attribute("data-object-id")

    assert HTML in browser.open_dialog(".data-table-action.btn-danger").text
    browser.assert_no_markup_has_run()
    flavor = next(row for row in browser.open("flavors") if row["Flavor"] == "c16")
    assert (flavor["Fit Now"], flavor["Expected Start"][:3]) == ("0", "in ")


def test_a_waiting_server_shows_its_gpus(browser, story):
    server = api.nova("chemistry").create("a100")
    browser.log_in("chemistry").reload_until(
        "queue", lambda rows: rows and "1 CUSTOM_PCI_10DE_20B5" in rows[0]["Size"]
    )
    api.nova("chemistry").delete(server)


def test_another_project_neither_sees_nor_cancels_it(browser, story):
    browser.log_in("biology")
    assert browser.open("queue", "projects=all") == []
    for action in ("cancel", "hold"):
        browser.post("/fairshare/", action=f"queue__{action}__{story.server}")
        assert re.search("No such server is waiting|does not allow", browser.message)
    browser.open("flavors", "project=physics")
    assert browser.rows() == []
    browser.driver.get(browser.driver.current_url.replace("flavors", "warnings"))
    assert "not authorized" in browser.find("body").text
    assert api.nova("physics").reason(story.server).startswith("capacity")


def test_it_starts_and_is_extended(browser, story):
    api.nova("chemistry").delete(story.full.pop())
    browser.log_in("physics").reload_until("queue", lambda rows: not rows)
    (row,) = browser.reload_until(
        "servers", lambda rows: rows and rows[0]["State"] == "running" and rows
    )
    assert (row["Server"], row["At Its End"], row["Time Left"][:2]) in [
        (HTML, "shelved", hours)
        for hours in ("4h", "5h")  # as asked for in the wizard
    ]
    browser.open_dialog(".ajax-modal.data-table-action")
    browser.press("30d", Keys.ENTER)
    assert "can be extended until" in browser.find(".modal .alert-danger").text
    browser.screenshot("extend")
    browser.fill(time_limit="3d")
    browser.enter(SUBMIT)
    assert f"{HTML} now ends on" in browser.message
    browser.assert_no_markup_has_run()
    (story.extended,) = browser.rows()
    assert story.extended["Time Left"] in ("2d 23h", "3d 0h")


def test_a_booking_is_made_and_shown_on_the_calendar(browser, story):
    today = datetime.datetime.now(datetime.timezone.utc).date()
    browser.open("bookings")
    browser.open_dialog("#create")
    browser.fill(flavor="c8", count="5", begin=f"{today + datetime.timedelta(days=1)}T09:00")
    browser.fill(description=HTML)
    browser.find(SUBMIT).send_keys(Keys.ENTER)
    assert "32" in browser.find(".modal .alert-danger").text
    browser.screenshot("book")
    browser.fill(count="2", repeat="weekly", last_day=str(today + datetime.timedelta(days=25)))
    browser.enter(SUBMIT)
    assert "Booked 2 \N{MULTIPLICATION SIGN} 8 VCPU, 8 GiB" in browser.message
    (row,) = browser.open("bookings")
    assert (row["Booking"], row["Booked By"]) == (HTML, "physics")
    story.booking = browser.find(".datatable tbody tr").get_attribute("data-object-id")
    for week in (0, 1):
        day = today + datetime.timedelta(days=1 + 7 * week)
        cell = browser.find(f"td:has(time[datetime='{day}']) .window.own")
        assert cell.text.startswith(f"09:00\N{EN DASH}12:00 {HTML}")


def test_a_booking_is_changed_or_stays_as_it_was(browser, story):
    next_week = datetime.datetime.now(datetime.timezone.utc).date() + datetime.timedelta(days=8)
    browser.open("bookings")
    browser.open_dialog("a[href$='/change/']")
    browser.fill(count="5", skip=str(next_week))
    browser.find(SUBMIT).send_keys(Keys.ENTER)
    assert "32" in browser.find(".modal .alert-danger").text
    browser.screenshot("change-booking")
    browser.fill(count="1")
    browser.enter(SUBMIT)
    assert "Changed: 1 \N{MULTIPLICATION SIGN} 8 VCPU, 8 GiB" in browser.message
    assert "8 VCPU" not in browser.find(f"td:has(time[datetime='{next_week}'])").text


def test_another_project_changes_neither_the_term_nor_the_booking(browser, story):
    for panel, text in tour(browser.log_in("biology"), "other").items():
        assert "onerror" not in browser.driver.page_source + text
        assert panel == "shares" or "physics" not in text
    browser.post(f"/fairshare/servers/{story.server}/extend/", time_limit="5d")
    assert browser.find(".alert-danger").text
    browser.post("/fairshare/bookings/", action=f"bookings__delete__{story.booking}")
    assert browser.message.startswith("Error")
    assert "Booked by others" in browser.text
    browser.post(f"/fairshare/bookings/{story.booking}/change/", count="2")
    assert "no such booking" in browser.find(".alert-danger").text
    assert browser.log_in("physics").open("servers")[0]["Ends"] == story.extended["Ends"]
    assert len(browser.open("bookings")) == 1


def test_a_long_queue_is_paged_and_searched(browser, story):
    physics, biology = api.nova("physics"), api.nova("biology")
    for name in ("lattice-qcd", "w" * 200, ANGULAR):
        physics.create("c16", name=name)
    story.waiting = biology.create("c16", name="genome-assembly")
    for _ in range(6):
        physics.create_many("c16", 3, name="monte-carlo")
        biology.create_many("c16", 3, name="alignment")
        api.nova("chemistry").create_many("c16", 3, name="docking")
    browser.log_in("physics").reload_until(
        "queue", lambda rows: len(rows) == 21 and "-" not in [row["Position"] for row in rows]
    )
    assert "42" not in [row["Server"] for row in browser.rows()]
    assert "6*7" in browser.open_dialog("[data-display*='6*7'] .btn-danger").text
    browser.reload_until("usage", bool)  # runs are recorded twice a minute
    texts = tour(browser, "long")
    assert "physics (yours)" in texts["shares"]
    assert "alignment" not in texts["queue"]
    (credits,) = browser.open("credits")
    assert (credits["In Use"], credits["Runs Out"][:4]) == ("8 of 64", "in 2")
    assert [row["User"] for row in browser.open("usage")] == ["physics"]
    until(lambda: browser.open("usage") and ": Got " in browser.text, "a sample of shares", 300, 3)
    shares = browser.find(".fairshare-shares").text
    assert ("physics in default: Got " in shares, "chemistry" in shares) == (True, False)
    browser.screenshot("long-usage")
    assert browser.find(".fairshare-chart .slot:last-child .bar").size["height"] > 50

    texts = tour(browser.log_in("admin"), "long-admin", (*PANELS, "warnings"))
    assert "alchemy" in texts["warnings"]
    rows = browser.open("queue")
    browser.enter(".fairshare-pages a")
    positions = [int(row["Position"].split()[0]) for row in rows + browser.rows()]
    assert (len(rows), len(positions), positions) == (50, 58, sorted(positions))
    assert {row["Project"] for row in browser.open("queue", "q=BIOL")} == {"biology"}
    assert browser.open("queue", "projects=own") == browser.open("servers") == []


def test_an_admin_holds_releases_promotes_and_cancels(browser, story):
    def wait_for(column, start):
        until(
            lambda: browser.open("queue", "projects=all&q=genome")[0][column].startswith(start),
            f"{column} to be {start}",
        )

    browser.log_in("admin").open("queue", "q=genome")
    assert "Held: genome-assembly" in act(browser, story.waiting, "hold")
    wait_for("Reason", "held")
    act(browser, story.waiting, "release")
    wait_for("Position", tuple("123456789"))
    act(browser, story.waiting, "promote")
    wait_for("Position", "1\n")
    act(browser, story.waiting, "cancel")
    assert "operator" in api.nova("biology").wait_for_fault(story.waiting)


def test_a_booking_is_deleted(browser, story):
    browser.log_in("physics").open("bookings")
    browser.tab_to(f"tr[data-object-id='{story.booking}'] .dropdown-toggle")
    browser.press(Keys.ENTER)
    browser.open_dialog(f"[value=bookings__delete__{story.booking}]")
    browser.assert_no_markup_has_run()
    browser.enter(".modal .btn-danger")
    assert browser.rows() == []


def test_times_are_in_the_zone_that_the_user_has_chosen(browser, story):
    browser.driver.get(f"{URL}/settings/")
    browser.post(
        "/settings/", language="de", timezone="Asia/Tokyo", pagesize=20, instance_log_length=35
    )
    day = datetime.date.today() + datetime.timedelta(days=10)
    browser.open("bookings")
    browser.open_dialog("#create")
    browser.fill(flavor="c1", begin=f"{day}T07:00")
    browser.enter(SUBMIT)
    assert f"{day} 07:00" in browser.rows()[0]["Next Window"]
    (stored,) = api.service("fairshare").get("/v1/bookings?all_projects=1").json()["bookings"]
    assert stored["from"] == f"{day - datetime.timedelta(days=1)}T22:00:00Z"
    api.service("fairshare").delete(f"/v1/bookings/{stored['id']}")


def test_an_idle_server_is_kept_and_a_shelved_one_unshelved(browser, story):
    def wait_for(state):
        def row(rows):
            return next((it for it in rows if it["State"].startswith(state)), None)

        return browser.reload_until("servers", row)

    def press(action):
        button = f"[value=servers__{action}__{server}]"
        if browser.driver.find_elements("css selector", f".dropdown-menu {button}"):
            browser.tab_to(f"tr[data-object-id='{server}'] .dropdown-toggle")
            browser.press(Keys.ENTER)
        browser.enter(button)
        return browser.message

    def publish(**settings):
        ledger.publish(pools={"default": {"keep_shelved": "90d", **settings}})

    admin = api.nova("admin")
    for waiting in admin.list_all("vm_state=building", detail=False):
        admin.delete(waiting["id"])  # or its room would be reserved for the long queue
    api.add_user("geology")
    publish(idle={"after": "1h", "notice": "1h"})
    server = api.nova("geology").boot("c1", name=HTML)
    browser.log_in("geology")

    def is_warned():
        ledger.execute("UPDATE fairshare.fairshare_idle SET next_at = 0")
        return "fairshare:idle" in api.nova("geology").show(server)["metadata"]

    until(is_warned, "the warning", interval=1)
    assert "may be shelved for another user" in wait_for("warned")["State"]
    assert HTML in press("keep")
    publish(time_limit={"max": "5s"})
    browser.reload_until("servers", lambda rows: rows and "will be deleted on" in rows[0]["State"])
    assert "its snapshot has" in wait_for("shelved")["State"]
    browser.screenshot("shelved")
    publish()
    assert HTML in press("unshelve")
    browser.assert_no_markup_has_run()
    api.nova("geology").wait_for(server, "ACTIVE")


def test_every_page_says_when_the_api_is_down(browser, story):
    with processes.stopped("fairshare-api"):
        for panel in PANELS:
            assert browser.open(panel) == []
            assert "does not answer" in browser.find("[role=alert]").text
            assert not re.search("No server|no bookings|Nothing has", browser.text)
        browser.screenshot("down")
