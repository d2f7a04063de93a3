"""What each tab lists, and what it says about each item. Nothing here draws."""
