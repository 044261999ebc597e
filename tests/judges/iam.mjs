// @ts-check
// Reads {policies, requests} on standard input, and prints iam-simulate's decision on each request.
// Its one argument is the folder in which npm has installed @cloud-copilot/iam-simulate.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";

/** @typedef {{action: string, resource: string, context: Record<string, string[]>}} Request */

const { runSimulation, runUnsafeSimulation } = createRequire(join(resolve(process.argv[2]), "index.js"))("@cloud-copilot/iam-simulate");
const ACCOUNT = "123456789012";

/**
 * @param {object[]} policies
 * @param {Request} request
 * @returns {Promise<string>}
 */
async function decide(policies, { action, resource, context }) {
  const values = Object.entries(context).map(([key, all]) => [key, key === "aws:TagKeys" ? all : all[0]]);
  const simulation = {
    identityPolicies: policies.map((policy, at) => ({ name: `policy ${at}`, policy })),
    serviceControlPolicies: [],
    resourceControlPolicies: [],
    request: {
      action,
      principal: `arn:aws:iam::${ACCOUNT}:role/controller`,
      resource: { accountId: ACCOUNT, resource },
      contextVariables: Object.fromEntries(values),
    },
  };
  // Its check of a request's form wants an account in a parameter's ARN, and AWS's public parameters have none.
  if (resource.includes("::parameter/aws/")) {
    return runUnsafeSimulation(simulation, {});
  }
  const answer = await runSimulation(simulation, {});
  return answer.resultType === "error" ? JSON.stringify(answer.errors) : answer.overallResult;
}

/** @type {{policies: object[], requests: Request[]}} */
const { policies, requests } = JSON.parse(readFileSync(0, "utf8"));
console.log(JSON.stringify(await Promise.all(requests.map((request) => decide(policies, request)))));
