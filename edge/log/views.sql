-- The current format's views. They hold no data, so an upgrade drops the old ones and makes these.

-- Each tree's latest correction.
CREATE VIEW rulings AS
SELECT coalesce(aliases.tree_id, corrections.tree_id) AS tree_id, made, seen, verdict, health, species,
    max(made || correction) AS latest
FROM corrections LEFT JOIN aliases ON alias = corrections.tree_id
GROUP BY 1;

-- The latest register that still matches each tree, but one with an id before any without.
CREATE VIEW registered AS
SELECT tree_id, asset_id, species, address, max((asset_id NOT NULL) || said || register) AS latest
FROM (
    SELECT coalesce(aliases.tree_id, assets.tree_id) AS tree_id, register, asset_id, species, address,
        max(made || assets.tree_id) AS said
    FROM assets LEFT JOIN aliases ON alias = assets.tree_id
    GROUP BY 1, 2
)
WHERE coalesce(asset_id, species, address) NOT NULL
GROUP BY 1;

CREATE VIEW trees AS
SELECT tree_id, latitude, longitude, error_m, top_altitude_m, height_m, crown_m,
    coalesce(regrade, health) AS health,
    CASE WHEN regrade != health THEN regrade ELSE label END AS label,
    CASE WHEN regrade IS NULL THEN health_confidence ELSE 1.0 END AS health_confidence,
    coalesce(named, species) AS species,
    views, first_seen, last_seen, photo, landmark, reviewed, asset_id, address
FROM (
    SELECT mapped_trees.*, coalesce(rulings.species, registered.species) AS named, asset_id, address,
        verdict IS 'confirmed' AS reviewed,
        CASE WHEN julianday(last_seen) - julianday(seen) > 1 THEN NULL ELSE rulings.health END AS regrade
    FROM mapped_trees LEFT JOIN rulings USING (tree_id) LEFT JOIN registered USING (tree_id)
    WHERE verdict IS NOT 'rejected'
);
