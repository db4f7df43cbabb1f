# A Flink session cluster with a Beam worker pool beside each task manager.
# Replace beam-pipeline:1 with your image, built from launch/Dockerfile.
# docs/scale.md, "A cluster of your own", explains the memory and restart settings.
#
# Flink and Beam run any job that reaches them, and only the NetworkPolicy at the end keeps other pods away. Kubernetes
# accepts that policy and ignores it, without a warning, unless the cluster's network plugin enforces policies. Check
# that yours does: from a pod without the label app=flink, flink-jobmanager:8081 must not answer. If it answers, apply
# this file only to a cluster in which you trust every pod, and every machine that can reach a pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: beam-pipeline-data
spec:
  accessModes: [ReadWriteMany] # images, dataset and TF Transform's temporary folder
  resources:
    requests:
      storage: 500Gi
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: flink-properties
data:
  FLINK_PROPERTIES: |
    jobmanager.rpc.address: flink-jobmanager
    blob.server.port: 6124
    jobmanager.memory.process.size: 1600m
    taskmanager.memory.process.size: 3g
    taskmanager.memory.network.min: 512m
    taskmanager.memory.network.max: 512m
    taskmanager.network.sort-shuffle.min-buffers: 64
    taskmanager.numberOfTaskSlots: 2
    restart-strategy.type: fixed-delay
    restart-strategy.fixed-delay.attempts: 6
    restart-strategy.fixed-delay.delay: 15 s
---
apiVersion: v1
kind: Service
metadata:
  name: flink-jobmanager
spec:
  selector: {app: flink, component: jobmanager}
  ports:
    - {name: rpc, port: 6123}
    - {name: blob, port: 6124}
    - {name: rest, port: 8081}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flink-jobmanager
spec:
  replicas: 1
  selector:
    matchLabels: {app: flink, component: jobmanager}
  template:
    metadata:
      labels: {app: flink, component: jobmanager}
    spec:
      automountServiceAccountToken: false # a job has no business with the Kubernetes API
      containers:
        - name: jobmanager
          image: flink:1.20
          args: [jobmanager]
          envFrom:
            - configMapRef: {name: flink-properties}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flink-taskmanager
spec:
  replicas: 2
  selector:
    matchLabels: {app: flink, component: taskmanager}
  template:
    metadata:
      labels: {app: flink, component: taskmanager}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: taskmanager
          image: flink:1.20
          args: [taskmanager]
          envFrom:
            - configMapRef: {name: flink-properties}
          resources:
            requests: {cpu: 500m, memory: 3Gi}
        - name: worker-pool
          image: beam-pipeline:1
          command: [python, worker_pool.py, --port=50000] # on the pod's loopback only
          envFrom: # for S3: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, unless the pod has a role
            - secretRef: {name: beam-pipeline-storage, optional: true}
          resources:
            requests: {cpu: "2", memory: 4Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: beam-pipeline-data}
---
# Neither Flink nor Beam asks who is calling, so only these pods may reach them.
# This has no effect unless the network plugin enforces it. See the top of this file.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: flink
spec:
  podSelector:
    matchLabels: {app: flink}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: flink}
