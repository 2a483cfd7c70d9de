import pytest
from support import evaluate

from hopgraph.benchmarks import hgn_tables


@pytest.mark.system
def test_the_papers_tables_hold_what_evaluate_gives(hotpot, language_model, tmp_path, monkeypatch):
    monkeypatch.setattr(hgn_tables, "WORK", tmp_path)

    def table(name, *flags):
        shared = [f"--shards={hotpot}", f"--encoder={language_model}", "--max-steps=2"]
        monkeypatch.setattr("sys.argv", ["hgn-table", name, *shared, *flags])
        hgn_tables.main()
        return (tmp_path / f"{name}.md").read_text().splitlines()[2:]

    for count, line in zip((3, 4), table("top_n"), strict=True):
        metrics, _ = evaluate(hotpot, tmp_path / "dev", "--run", tmp_path / "top_n", "--top-n", count)
        assert line.startswith(f"| Top {count} | {metrics['sp_em']:.1f} | {metrics['sp_prec']:.1f} |")
    assert len(table("reader", f"--selector={tmp_path / 'top_n'}")) == len(hgn_tables.STRATEGIES)
