"""CombEmb: few-byte codes under which classes that nobody labelled can be searched and discovered."""
