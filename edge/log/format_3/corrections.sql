CREATE INDEX corrections_by_tree ON corrections (tree_id);
