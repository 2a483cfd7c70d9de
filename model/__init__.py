"""Networks, batches, search and metrics. Imports no Beam, spaCy or gensim."""

import os

# Has torch ask for huge pages. On a CPU, faulting in fresh tensors is otherwise a tenth of a training step.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
