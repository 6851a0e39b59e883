"""The paper, in reading order. Its equations are reconstructed from the supplement: see docs/method.md.

1. `metaclasses`: M groupings of the seen classes into K meta-classes.
2. `head`: subvectors, prototypes, the combinatorial embedding and the code.
3. `losses`: Equations 4 to 7.
4. `combinatorial` and `estimator`: a network with that head, and `CombEmb`, which trains it with those losses.
"""

from combemb_lib.combemb import losses
from combemb_lib.combemb.combinatorial import CombinatorialMethod
from combemb_lib.combemb.estimator import CombEmb
from combemb_lib.combemb.head import CombinatorialHead, Encoding
from combemb_lib.combemb.metaclasses import clustered_sets, code_shape, random_sets

__all__ = [
    "CombEmb",
    "CombinatorialHead",
    "CombinatorialMethod",
    "Encoding",
    "clustered_sets",
    "code_shape",
    "losses",
    "random_sets",
]
