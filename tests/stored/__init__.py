"""Files that released versions wrote, and the script that wrote them."""
