"""The part of homeassistant.sh that runs in Home Assistant's Python.

The stock `hass` command always loads analytics, so this starts the core with only MQTT, the recorder and energy.
"""

import asyncio
import logging
import sys
from logging.handlers import BufferingHandler
from pathlib import Path

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.components.energy import data, validate
from homeassistant.components.recorder import statistics, tasks
from homeassistant.helpers import recorder
from homeassistant.setup import async_setup_component
from homeassistant.util import dt

COUNTER, MAINS, DEAD = "sensor.north_counter", "sensor.north_mains", "binary_sensor.north_sensor_dead"
LAMPS_KWH, LAMPS_KW = "sensor.north_lamps_energy", "sensor.north_lamps_power"
BOUGHT, COST = "sensor.north_energy_bought_today", "sensor.north_cost_today"


async def start(folder, port):
    Path(folder).mkdir()
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.config.components.update({"http", "file_upload", "websocket_api", "history"})  # So that nothing listens.
    recorder.async_initialize_recorder(hass)
    for domain in "recorder", "sensor", "energy":
        assert await async_setup_component(hass, domain, {"recorder": {"commit_interval": 0}}), domain
    await hass.async_start()
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="loopback",
        data={"broker": "127.0.0.1", "port": port, "protocol": "5"},
        options={},
        source="user",
        version=2,
        minor_version=1,
        unique_id=None,
        discovery_keys={},
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)
    return hass


async def state_of(hass, entity, *but_not):
    async with asyncio.timeout(60):
        while not (state := hass.states.get(entity)) or state.state in ("unavailable", *but_not):
            await asyncio.sleep(0.05)
    print(entity, state.state, *(state.attributes.get(key) for key in ("device_class", "state_class")))
    return state


async def live(hass):
    assert (await state_of(hass, COUNTER, "unknown")).state == "1234.5"
    assert (await state_of(hass, LAMPS_KW, "unknown")).state == "9.0"
    await state_of(hass, LAMPS_KWH, "unknown")
    assert (await state_of(hass, "binary_sensor.north_switch_off_lamps", "unknown")).state == "on"
    assert (await state_of(hass, "binary_sensor.north_lamps_may_run", "unknown")).state == "off"
    await state_of(hass, BOUGHT, "unknown")
    assert (await state_of(hass, COST, "unknown")).attributes["device_class"] == "monetary"
    assert float((await state_of(hass, "sensor.north_cost_expected_tomorrow", "unknown")).state) > 0
    # What the Energy dashboard offers as a source, and then its own check of the chosen one.
    offered = await statistics.async_list_statistic_ids(hass, statistic_type="sum")
    classes = {each["statistic_id"]: each["unit_class"] for each in offered}
    assert classes.items() >= {COUNTER: "energy", LAMPS_KWH: "energy", BOUGHT: "energy", COST: None}.items(), offered
    counted = data.GRID_SOURCE_SCHEMA({"type": "grid", "stat_energy_from": COUNTER})
    priced = data.GRID_SOURCE_SCHEMA({"type": "grid", "stat_energy_from": BOUGHT, "stat_cost": COST})
    device = data.DEVICE_CONSUMPTION_SCHEMA({"stat_consumption": LAMPS_KWH, "stat_rate": LAMPS_KW})
    manager = await data.async_get_manager(hass)
    await manager.async_update({"energy_sources": [counted, priced], "device_consumption": [device]})
    await compile_statistics(hass)
    found = (await validate.async_validate(hass)).as_dict()
    assert found["energy_sources"] + found["device_consumption"] == [[]] * 3, found
    assert (await state_of(hass, MAINS, "unknown")).attributes["device_class"] == "voltage"
    assert (await state_of(hass, DEAD, "unknown")).state == "off"


async def compile_statistics(hass):
    """Now, rather than when the present five minutes are over."""
    instance, now = recorder.get_instance(hass), dt.utcnow()
    await instance.async_block_till_done()
    instance.queue_task(tasks.StatisticsTask(now.replace(minute=now.minute // 5 * 5, second=0, microsecond=0), False))
    instance.queue_task(tasks.SynchronizeTask(done := hass.loop.create_future()))
    await done


async def expired(hass):
    for entity in COUNTER, DEAD, LAMPS_KWH, COST:
        assert (await state_of(hass, entity)).state == "unknown"


async def main(check, port, folder):
    complaints = BufferingHandler(capacity=10_000)
    logging.basicConfig(level=logging.WARNING)
    logging.getLogger("homeassistant.components").addHandler(complaints)
    logging.getLogger("homeassistant.helpers.template").addHandler(complaints)
    hass = await start(folder, int(port))
    try:
        await {"live": live, "expired": expired}[check](hass)
        assert not complaints.buffer, "Home Assistant logged the warnings above"
    finally:
        await hass.async_stop()


asyncio.run(main(*sys.argv[1:]))
