"""What every part needs: blocks of rows, safe writes, threads, workers and progress."""
