model-index:
- name: model
  results:
  - task:
      type: audio-to-audio
      name: Target speaker extraction
    dataset:
      name: corpus (Calls)
      type: corpus
      config: Calls
      split: train[:1]
      revision: 77ab4abf981f3082
      args:
        pairs: 1
    metrics:
    - type: sig
      value: 2.764
      name: SIG
      config: DNSMOS P.835 and P.808 (speechmos)
    - type: bak
      value: 1.631
      name: BAK
      config: DNSMOS P.835 and P.808 (speechmos)
    - type: ovrl
      value: 1.397
      name: OVRL
      config: DNSMOS P.835 and P.808 (speechmos)
    - type: p808
      value: 2.727
      name: P808
      config: DNSMOS P.835 and P.808 (speechmos)
