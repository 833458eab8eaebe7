repo:
  namespace: jobmeter
