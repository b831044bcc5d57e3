-- The views.
SELECT type, name FROM sqlite_schema WHERE type = 'view' ORDER BY name
