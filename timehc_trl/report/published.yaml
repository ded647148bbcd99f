# Accuracies as published by Hou et al., arXiv 2505.24500, Tables 2 to 5. They were measured on the authors' own
# samples, which were not released, so no run of this package answers the same questions.
2:
  columns: [ToMi, ExploreToM, ToMBench, SocialIQA, Hi-ToM 3, Hi-ToM 4, Average]
  decimals: 0
  rows:
    Qwen2.5-7B-Instruct-1M: [0.6, 0.45, 0.69, 0.77, 0.29, 0.26, 0.51]
    GPT-4o: [0.74, 0.57, 0.8, 0.84, 0.35, 0.32, 0.6]
    DeepSeek-R1: [0.93, 0.79, 0.78, 0.83, 0.7, 0.69, 0.79]
    OpenAI o3: [0.91, 0.82, 0.84, 0.86, 0.72, 0.7, 0.81]
    Direct SFT: [0.72, 0.53, 0.39, 0.25, 0.56, 0.5, 0.49]
    Long-thought SFT: [0.89, 0.74, 0.73, 0.63, 0.55, 0.42, 0.66]
    RL with System 1: [0.84, 0.93, 0.79, 0.81, 0.6, 0.53, 0.75]
    RL with System 2: [0.9, 0.94, 0.77, 0.78, 0.67, 0.6, 0.78]
    HC-RL: [0.92, 0.94, 0.81, 0.79, 0.65, 0.64, 0.79]
    TimeHC-RL: [0.93, 0.94, 0.82, 0.78, 0.68, 0.64, 0.8]
    Human: [null, null, 0.85, 0.84, null, null, null]
  differences:
    - ["TimeHC-RL", "Qwen2.5-7B-Instruct-1M"]
    - ["TimeHC-RL", "RL with System 2"]
3:
  columns: [ToMATO 1, ToMATO 2, SimpleToM behavior, OpenToM attitude, OpenToM location, Average]
  decimals: 0
  rows:
    Qwen2.5-7B-Instruct-1M: [0.72, 0.68, 0.17, 0.56, 0.61, 0.55]
    GPT-4o: [0.84, 0.92, 0.13, 0.68, 0.81, 0.68]
    DeepSeek-R1: [0.8, 0.8, 0.6, 0.76, 0.84, 0.76]
    OpenAI o3: [0.88, 0.96, 0.25, 0.88, 0.86, 0.77]
    Direct SFT: [0.12, 0.24, 0.17, 0.03, 0.03, 0.12]
    Long-thought SFT: [0.4, 0.48, 0.32, 0.6, 0.69, 0.5]
    RL with System 1: [0.64, 0.64, 0.22, 0.6, 0.68, 0.56]
    RL with System 2: [0.68, 0.72, 0.27, 0.56, 0.69, 0.58]
    HC-RL: [0.72, 0.76, 0.3, 0.64, 0.7, 0.62]
    TimeHC-RL: [0.8, 0.8, 0.35, 0.6, 0.7, 0.65]
  differences:
    - ["TimeHC-RL", "Qwen2.5-7B-Instruct-1M"]
    - ["TimeHC-RL", "RL with System 2"]
4:
  columns: [ToMi, Hi-ToM 3, Hi-ToM 4, ToMBench moral emotions, ToMATO, Average]
  decimals: 0
  rows:
    Qwen2.5-7B-Instruct-1M: [0.6, 0.29, 0.26, 0.65, 0.68, 0.5]
    Majority voting, N = 8: [0.71, 0.22, 0.2, 0.75, 0.56, 0.49]
    # The average is as printed; these five come to 0.592.
    Long-thought SFT: [0.89, 0.55, 0.42, 0.7, 0.4, 0.6]
    Budget forcing, M = 1: [0.9, 0.58, 0.49, 0.68, 0.44, 0.62]
  differences:
    - ["Majority voting, N = 8", "Qwen2.5-7B-Instruct-1M"]
    - ["Budget forcing, M = 1", "Long-thought SFT"]
5:
  columns: [UOT, SIT, PST, FBT, AST, HT, SST, FRT, Average]
  decimals: 1
  rows:
    GPT-4-0613: [0.713, 0.49, 0.58, 0.863, 0.84, 0.796, 0.83, 0.766, 0.735]
    GPT-4-1106: [0.767, 0.48, 0.61, 0.908, 0.83, 0.883, 0.762, 0.786, 0.753]
    Claude-3.5-Sonnet-20240620: [0.733, 0.505, 0.61, 0.858, 0.895, 0.971, 0.771, 0.834, 0.772]
    Claude-3.5-Sonnet-20241022: [0.78, 0.615, 0.61, 0.88, 0.875, 0.961, 0.862, 0.83, 0.802]
    Qwen-Max-0919: [0.74, 0.475, 0.62, 0.898, 0.815, 0.874, 0.813, 0.802, 0.755]
    DeepSeek-R1: [0.797, 0.565, 0.56, 0.895, 0.845, 0.951, 0.848, 0.809, 0.784]
    Human: [0.893, 0.755, 0.7, 0.868, 0.95, 0.971, 0.892, 0.804, 0.854]
  differences: []
