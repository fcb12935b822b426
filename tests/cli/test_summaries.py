from kmeans_parallel.cli.summaries import SUMMARIES


def summary(shell, line):
    return "\n".join(SUMMARIES[line.split()[0]](shell.run(line)))


def test_summaries_count_in_the_singular_and_the_plural(shell):
    shell.put(x=[0.0, 1.0, 10.0, 11.0])

    fitted = summary(shell, "fit --features x --k 2")
    assert "Fitted 2 clusters to 4 rows of 1 dimension." in fitted
    assert "features 'x'" in fitted
    assert "converged after 1 iteration\n" in fitted
    assert "Labelled 4 rows in 1 partition of" in summary(shell, "predict")
    assert "Left 1 partition alone" in summary(shell, "predict --only-new")
