-- The current format's views. They hold no data, so an upgrade drops the old ones and makes these.
-- An id that they compute is cast to text, or SQLite would join on it without an index, in quadratic time.

-- Each tree's latest correction.
CREATE VIEW rulings AS
SELECT CAST(coalesce(aliases.tree_id, corrections.tree_id) AS TEXT) AS tree_id, made, seen, verdict, health, species,
    max(made || correction) AS latest
FROM corrections LEFT JOIN aliases ON alias = corrections.tree_id
GROUP BY 1;

-- The latest register that still matches each tree, but one with an id before any without.
CREATE VIEW registered AS
SELECT tree_id, asset_id, species, address, max((asset_id NOT NULL) || said || register) AS latest
FROM (
    SELECT CAST(coalesce(aliases.tree_id, assets.tree_id) AS TEXT) AS tree_id, register, asset_id, species, address,
        max(made || assets.tree_id) AS said
    FROM assets LEFT JOIN aliases ON alias = assets.tree_id
    GROUP BY 1, 2
)
WHERE coalesce(asset_id, species, address) NOT NULL
GROUP BY 1;

-- Each tree's latest placement.
CREATE VIEW placed AS
SELECT CAST(coalesce(aliases.tree_id, placements.tree_id) AS TEXT) AS tree_id, latitude, longitude, crown_m,
    error_m, seen, neighbours, max(made || correction) AS latest
FROM placements LEFT JOIN aliases ON alias = placements.tree_id
GROUP BY 1;

-- Every tree that a survey found or a person added, where people put it.
CREATE VIEW known_trees AS
SELECT tree_id, coalesce(placed.latitude, mapped.latitude) AS latitude,
    coalesce(placed.longitude, mapped.longitude) AS longitude, mapped.error_m, top_altitude_m, height_m,
    coalesce(placed.crown_m, mapped.crown_m) AS crown_m, health, label, health_confidence, species, views,
    first_seen, last_seen, photo, landmark
FROM mapped_trees AS mapped LEFT JOIN placed USING (tree_id)
UNION ALL
SELECT tree_id, latitude, longitude, error_m, NULL, NULL, crown_m, 'unrated', NULL, NULL, NULL, 0,
    seen, seen, NULL, 1000000000000000 + CAST(substr(tree_id, 7) AS INTEGER)
FROM placed WHERE tree_id GLOB 'added-*' AND latitude NOT NULL;

-- The trees that are merged into others. A merge lapses if the other tree has gone, if a later survey found
-- only the duplicate, or if two copies of a log merged a pair in opposite directions and this was the later.
CREATE VIEW merged_away AS
WITH latest AS (
    SELECT CAST(coalesce(own.tree_id, duplicates.tree_id) AS TEXT) AS tree_id,
        CAST(coalesce(other.tree_id, same_as) AS TEXT) AS same_as, seen, max(made || correction) AS said
    FROM duplicates LEFT JOIN aliases AS own ON own.alias = duplicates.tree_id
        LEFT JOIN aliases AS other ON other.alias = same_as
    GROUP BY 1
)
SELECT latest.tree_id, latest.same_as
FROM latest LEFT JOIN latest AS next ON next.tree_id = latest.same_as AND next.same_as != next.tree_id
    LEFT JOIN mapped_trees AS own ON own.tree_id = latest.tree_id
    LEFT JOIN mapped_trees AS other ON other.tree_id = latest.same_as
WHERE latest.same_as != latest.tree_id AND (next.said < latest.said) IS NOT 1
    AND (other.tree_id NOT NULL OR latest.same_as IN (SELECT tree_id FROM placed WHERE neighbours NOT NULL))
    AND (julianday(own.last_seen) - julianday(max(latest.seen, coalesce(other.last_seen, ''))) > 1) IS NOT 1;

-- Each known tree with its latest correction. A later visit outdates that, unless it was out of season and left
-- the tree its earlier photo.
CREATE VIEW ruled_trees AS
SELECT *, iif(outdated, NULL, ruled_health) AS regrade
FROM (
    SELECT known_trees.*, verdict, rulings.health AS ruled_health, rulings.species AS ruled_species, seen,
        (julianday(last_seen) - julianday(seen) > 1 AND (
            SELECT julianday(time_s, 'unixepoch') - julianday(seen) > 1
            FROM sightings JOIN frames USING (frame) WHERE sighting = photo
        ) IS NOT 0) IS 1 AS outdated
    FROM known_trees LEFT JOIN rulings USING (tree_id)
);

CREATE VIEW trees AS
SELECT tree_id, latitude, longitude, error_m, top_altitude_m, height_m, crown_m,
    coalesce(regrade, health) AS health,
    CASE WHEN regrade != health THEN nullif(regrade, 'unrated') ELSE label END AS label,
    CASE WHEN regrade IS NULL THEN health_confidence WHEN regrade != 'unrated' THEN 1.0 END AS health_confidence,
    coalesce(ruled_species, registered.species, ruled_trees.species) AS species,
    views, first_seen, last_seen, photo, landmark, verdict IS 'confirmed' AS reviewed, asset_id, address
FROM ruled_trees LEFT JOIN registered USING (tree_id)
WHERE verdict IS NOT 'rejected' AND tree_id NOT IN (SELECT tree_id FROM merged_away);
