"""Components of the sentence generators."""
