"""`journeys send`: hands a plan to a webhook, Klaviyo or Braze, and nobody twice."""
