"""From boxes to tracks: association, filtering and the life cycle."""
