#!/usr/bin/env bash
# Registers the Flex Template, and has Cloud Scheduler launch it every night. Edit these values, and run it once.
set -euo pipefail
project=my-project
region=europe-west4
bucket=gs://my-bucket
image=$region-docker.pkg.dev/$project/images/beam-pipeline:1 # built from launch/Dockerfile, and pushed
account=beam-pipeline@$project.iam.gserviceaccount.com
input=$bucket/images
output=$bucket/dataset
build_options="--resolution 256 --split train=0.9,val=0.1"
schedule="30 2 * * *"

template=$bucket/templates/beam-pipeline.json
gcloud dataflow flex-template build "$template" --project="$project" --image="$image" --sdk-language=PYTHON \
  --metadata-file="$(dirname "${BASH_SOURCE[0]}")/flex_template.json"

# The body is the same every night. The job finds the previous version and numbers the next one itself.
body=$(
  cat <<JSON
{
  "launchParameter": {
    "jobName": "beam-pipeline-nightly",
    "containerSpecGcsPath": "$template",
    "parameters": {
      "input": "$input",
      "output": "$output",
      "build_options": "$build_options",
      "sdk_container_image": "$image",
      "sdk_location": "container"
    },
    "environment": {
      "tempLocation": "$bucket/temp",
      "serviceAccountEmail": "$account",
      "machineType": "n2-standard-4",
      "launcherMachineType": "e2-standard-2"
    }
  }
}
JSON
)
gcloud scheduler jobs create http beam-pipeline-nightly --project="$project" --location="$region" \
  --schedule="$schedule" --http-method=POST --headers=Content-Type=application/json --message-body="$body" \
  --uri="https://dataflow.googleapis.com/v1b3/projects/$project/locations/$region/flexTemplates:launch" \
  --oauth-service-account-email="$account"
