"""What the engines share that have no transactions, and on which every statement is dear."""
