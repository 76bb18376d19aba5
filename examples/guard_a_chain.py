"""Calibrate a LangChain chain, then ask it an easy and a hard question. The model is simulated."""

import simulated
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from uasef_guard import Escalation, SafetyRecall, UASEFGuard

prompt = ChatPromptTemplate([("system", "Give only the amount."), ("human", "{question}")])
guard = UASEFGuard(prompt | simulated.model | StrOutputParser())
print(guard.calibrate(simulated.cases(), SafetyRecall(0.95)), end="\n\n")

for question in (simulated.question(2, 100), simulated.question(19, 101)):
    try:
        print("Answered:", guard.invoke(question, specialty="pediatrics"))
    except Escalation as escalation:
        print("Escalated:", escalation.decision.samples, escalation.decision.findings[0].detail)
