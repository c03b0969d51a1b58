"""What is in use and what is promised: holds, totals, budgets, and the snapshot of them all."""
