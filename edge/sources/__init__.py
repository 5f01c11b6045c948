"""Where frames and their poses come from: cards, videos, live cameras and receivers, and orthomosaics."""
