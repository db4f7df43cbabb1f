# A nightly build on the cluster of flink-session.yaml.
# Its pod listens while it uploads the job. That file's NetworkPolicy covers it, if the network plugin enforces it.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: beam-pipeline
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        metadata:
          labels: {app: flink, component: client}
        spec:
          restartPolicy: Never
          containers:
            - name: build
              image: beam-pipeline:1
              command: [beam-pipeline]
              args:
                - build
                - /data/images
                - /data/dataset
                - --runner=FlinkRunner
                - --flink_master=flink-jobmanager:8081
                - --flink_version=1.20
                - --flink_submit_uber_jar
                - --parallelism=4
                - --environment_type=EXTERNAL
                - --environment_config=localhost:50000
                - --sdk_location=container
              envFrom: # keys go here and never into args, which Flink's web interface shows
                - secretRef: {name: beam-pipeline-storage, optional: true}
              resources:
                requests: {cpu: "1", memory: 2Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: beam-pipeline-data}
