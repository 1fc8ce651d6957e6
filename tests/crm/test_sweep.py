import uuid
from datetime import UTC, datetime, timedelta

import pytest
from bson import ObjectId
from pymongo.errors import AutoReconnect

from activities.actions.check_requisitions_to_archive import ACTION
from adapters.crm import requisitions
from adapters.temporal import Temporal
from engine.runtime.sweeps import SweepScheduler
from tests.crm.harness import OTHER_WS, WS, Board, bench_with
from tests.support.waiting import eventually


@pytest.fixture
async def board(crm):
    return await Board.create(crm)


def once(board, **more):
    return {"moveGroupId": str(board.move_group), "every": None, **more}


def before_each_bulk_write(monkeypatch, crm, interfere):
    kind = type(crm.collection("requisitions"))
    real = kind.bulk_write

    async def bulk_write(self, operations):
        await interfere()
        return await real(self, operations)

    monkeypatch.setattr(kind, "bulk_write", bulk_write)


async def test_only_what_has_sat_on_its_last_stage_is_archived_or_moved(crm, board):
    plain, important = await board.add(), await board.add(isImportant=True, inArchive=False)
    untouched = [
        await board.add(days=29),
        await board.add(stageId=board.first),
        await board.add(isImportant=True, inArchive=True),
        await board.add(workspace=OTHER_WS),
        await board.add(isImportant=True, groupId=board.move_group, stageId=board.move_stage),
    ]
    before = [await crm.read("requisitions", each) for each in untouched]

    assert await crm.run(ACTION, once(board)) == {"archived": 1, "moved": 1}
    assert (await crm.read("requisitions", plain))["inArchive"] is True
    moved = await crm.read("requisitions", important)
    assert (moved["groupId"], moved["stageId"], moved["inArchive"]) == (board.move_group, board.move_stage, False)
    assert [await crm.read("requisitions", each) for each in untouched] == before
    assert await crm.run(ACTION, once(board)) == {"archived": 0, "moved": 0}
    assert await crm.run(ACTION, once(board, days=7)) == {"archived": 1, "moved": 0}


async def test_a_requisition_that_changed_meanwhile_is_left_alone(crm, board, monkeypatch):
    reopened = await board.add()
    before_each_bulk_write(monkeypatch, crm, lambda: crm.update("requisitions", reopened, stageId=board.first))
    assert await crm.run(ACTION, once(board)) == {"archived": 0, "moved": 0}
    assert "inArchive" not in await crm.read("requisitions", reopened)


async def test_a_sweep_that_broke_off_finishes_with_the_whole_count(crm, board, monkeypatch):
    writes = []

    async def fail_the_second():
        writes.append(None)
        if len(writes) == 2:
            raise AutoReconnect

    for number in range(10):
        await board.add(isImportant=number < 3)
    monkeypatch.setattr(requisitions, "_BATCH", 4)
    before_each_bulk_write(monkeypatch, crm, fail_the_second)
    await crm.error(ACTION, once(board), AutoReconnect, key="k")
    assert await crm.run(ACTION, once(board), key="k") == {"archived": 7, "moved": 3}
    assert len(writes) == 4


async def test_the_sweep_reads_only_what_is_due(crm, board):
    await board.add()
    await crm.run(ACTION, once(board))
    for fields in ({}, {"days": 1}, {"stageId": board.first}, {"workspace": OTHER_WS}):
        await board.add(**fields)
    group = await crm.collection("groups").find_one({"_id": board.group})
    due = crm.services.get(requisitions.Requisitions).due(WS, group, datetime.now(UTC) - timedelta(days=30))
    explained = await crm.collection("requisitions").find(due).explain()
    assert explained["executionStats"]["totalDocsExamined"] == 1


async def test_the_move_group_is_required_and_of_the_same_workspace(crm, board):
    for group in (None, str(await crm.insert("groups", OTHER_WS)), str(ObjectId())):
        assert "moveGroupId" in (await crm.error(ACTION, once(board, moveGroupId=group))).message


async def test_schedules_follow_the_settings_and_keep_a_pause(crm_url, board, temporal_address):
    prefix = uuid.uuid4().hex

    def started_with(**archive):
        workspaces = {WS: {"archive": {"move_group_id": str(board.move_group), **archive}}} if archive else {}
        return bench_with(
            board.crm.schema,
            mongo_url=crm_url,
            temporal_address=temporal_address,
            task_queue=prefix,
            workspaces=workspaces,
        )

    async def listed():
        return {each.id async for each in await client.list_schedules() if each.id.startswith(prefix)}

    async def schedule():
        return (await client.get_schedule_handle(f"{prefix}:sweep:{WS}").describe()).schedule

    async def lists(*workspaces):
        return await listed() == {f"{prefix}:sweep:{workspace}" for workspace in workspaces}

    async with started_with(every="2h") as first:
        client = await first.services.get(Temporal).client()
        await SweepScheduler(first.services).catch_up()
        await client.get_schedule_handle(f"{prefix}:sweep:{WS}").pause()
        other_group = await first.insert("groups", OTHER_WS)
        await first.run(ACTION, {"moveGroupId": str(other_group)}, workspace=OTHER_WS)

        async with started_with(every="3h", days=5) as second:
            await SweepScheduler(second.services).catch_up()
            await board.add(days=6)
            assert await second.run(ACTION, {}) == {"archived": 1, "moved": 0}
        assert ((await schedule()).spec.intervals[0].every, (await schedule()).state.paused) == (
            timedelta(hours=3),
            True,
        )

        await eventually(lambda: lists(WS, OTHER_WS))
        async with started_with() as third:
            await SweepScheduler(third.services).catch_up()
        await eventually(lambda: lists(OTHER_WS))
        await client.get_schedule_handle(f"{prefix}:sweep:{OTHER_WS}").delete()
