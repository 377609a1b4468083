"""The weight reader: how much of each token's gradient a fine-tune's change of weights holds.

Fine-tuning changes a matrix by about ΔW = Σ δ aᵀ over the trained positions, where a is the matrix's input and δ the
log-likelihood's gradient at its output. So membership is a regression of ΔW on a text's gradients. Its noise is what
the text shares with the rest of the training set, and a solve with the second moment of reference gradients removes
most of that. `docs/reader.md` has the method.
"""
