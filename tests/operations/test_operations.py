"""What an operator does to a running stack, tried on the emulator. It changes the stack, so tests/run runs it last."""

import hashlib
import json
import os
import time
import unittest
import urllib.error
import urllib.request

import boto3

URL, KEY = os.environ["LIVEWELL_TEST_URL"], os.environ["LIVEWELL_TEST_KEY"]
STACK = "livewell"
stacks = boto3.client("cloudformation")


def call(url, body=None, method=None, key=None):
    headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, body, headers, method=method), timeout=60) as answer:
        return answer.read()


def api(path, body=None, method=None, key=KEY):
    return json.loads(call(f"{URL}/api/v1{path}", body and json.dumps(body).encode(), method, key))


def describe():
    return stacks.describe_stacks(StackName=STACK)["Stacks"][0]


def outputs():
    return {output["OutputKey"]: output["OutputValue"] for output in describe()["Outputs"]}


def update(**changes):
    parameters = {each["ParameterKey"]: each["ParameterValue"] for each in describe()["Parameters"]} | changes
    stacks.update_stack(
        StackName=STACK,
        UsePreviousTemplate=True,
        Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        Parameters=[{"ParameterKey": name, "ParameterValue": value} for name, value in parameters.items()],
    )
    stacks.get_waiter("stack_update_complete").wait(StackName=STACK, WaiterConfig={"Delay": 1, "MaxAttempts": 180})


def digest(key):
    return hashlib.sha256(key.encode()).hexdigest()


class Operations(unittest.TestCase):
    def test_an_alert_reaches_the_topic(self):
        sqs = boto3.client("sqs")
        queue = sqs.create_queue(QueueName=f"inbox-{time.time_ns()}")["QueueUrl"]
        arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
        allow = {"Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:*", "Resource": arn}
        sqs.set_queue_attributes(QueueUrl=queue, Attributes={"Policy": json.dumps({"Statement": [allow]})})
        boto3.client("sns").subscribe(TopicArn=outputs()["TopicArn"], Protocol="sqs", Endpoint=arn)
        name = f"silent-{time.time_ns()}"

        api("/sources", {"name": name, "alert_silent": "1s"})

        heard, deadline = [], time.monotonic() + 180
        while not any(name in each["Message"] for each in heard) and time.monotonic() < deadline:
            messages = sqs.receive_message(QueueUrl=queue, WaitTimeSeconds=10).get("Messages", [])
            heard += [json.loads(message["Body"]) for message in messages]
        ours = [(each["Subject"], each["Message"]) for each in heard if name in each["Message"]]
        self.assertEqual(ours, [("Livewell alert: source_silent", f"Source {name} has received nothing for 1s")])

    def test_an_update_replaces_the_admin_key_and_keeps_urls_and_webhooks(self):
        url, before, new_key = api("/sources", {"name": f"kept-{time.time_ns()}"})["url"], outputs(), f"{KEY}new"
        bodies = {json.loads(call(url, body))["id"]: body for body in (b"{}", b"1" * 100_000)}
        self.addCleanup(update, AdminKeyHash=digest(KEY))

        update(AdminKeyHash=digest(new_key), PointInTimeRecovery="true", MoreAlarms="true", LogRetentionDays="30")

        self.assertEqual(outputs(), before)
        for request, body in bodies.items():
            self.assertEqual(call(f"{URL}/api/v1/requests/{request}/body", key=new_key), body)
        self.assertIn(b"req_", call(url, b"{}"))
        self.assertRaisesRegex(urllib.error.HTTPError, "401", api, "/relay")

    def test_a_custom_domain_is_mapped_and_appears_in_source_urls(self):
        certificate = boto3.client("acm").request_certificate(DomainName="hooks.example.test")["CertificateArn"]
        self.addCleanup(update, DomainName="", CertificateArn="")

        update(DomainName="hooks.example.test", CertificateArn=certificate)

        self.assertEqual(outputs()["Login"], "livewell login https://hooks.example.test")
        mappings = boto3.client("apigatewayv2").get_api_mappings(DomainName="hooks.example.test")["Items"]
        self.assertEqual([mapping["Stage"] for mapping in mappings], ["$default"])
        url = api("/sources", {"name": f"named-{time.time_ns()}"})["url"]
        self.assertTrue(url.startswith("https://hooks.example.test/in/"))
