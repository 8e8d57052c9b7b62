version: 1
tags:
  Owner:
exemptions:
  - match: {name: flagship}
    rules: [site.gpu-limit]
    reason: Its size is agreed with finance
