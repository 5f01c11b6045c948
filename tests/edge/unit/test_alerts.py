from types import SimpleNamespace

from edge.unit.alerts import EVERY_S, Announcer


def tree(name, health, confidence=0.9):
    return SimpleNamespace(
        tree_id=name, health=health, health_confidence=confidence, latitude=-33.5, longitude=-170.25
    )


def test_each_tree_is_told_once_and_texts_are_spaced():
    announcer = Announcer()
    announcer.note([tree("a", "healthy"), tree("b", "damaged", 0.4), tree("c", "unrated", None)])
    assert announcer.due(0) is None
    announcer.note([tree("d", "dead")])
    assert announcer.due(0) == "1 dead tree -33.50000,-170.25000"
    announcer.note([tree("d", "dead"), tree("b", "damaged"), tree("e", "dead"), tree("f", "dead")])
    announcer.note([tree("f", "healthy")])
    assert announcer.due(EVERY_S - 0.1) is None
    assert announcer.due(EVERY_S) == "1 dead, 1 damaged trees -33.50000,-170.25000"
    assert announcer.due(100) is None


def test_a_text_fits_its_message():
    announcer = Announcer()
    announcer.note([tree(n, ("dead", "damaged")[n % 2]) for n in range(20_000)])
    assert announcer.due(0) == "10000 dead, 10000 damaged trees"
